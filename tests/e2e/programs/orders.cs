// A busy console program, most of whose time goes to the libraries: LINQ, JSON and tasks.
using System;
using System.Linq;
using System.Text.Json;
using System.Threading.Tasks;

record Order(int Id, string Customer, double[] Prices);

static class Orders
{
    static async Task<int> Handle(int number)
    {
        await Task.Yield();
        var orders = Enumerable.Range(number, 200).Select(id => new Order(id, $"customer {id % 17}", new[] { id / 3.0 }));
        var text = JsonSerializer.Serialize(orders.OrderBy(order => order.Customer).ToList());
        return JsonSerializer.Deserialize<Order[]>(text).GroupBy(order => order.Customer).Count();
    }

    static void Main()
    {
        for (int number = 0;; number++) {
            Task.WaitAll(Handle(number), Handle(-number));
            if (number == 0) Console.WriteLine();
        }
    }
}
