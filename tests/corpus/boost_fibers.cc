// Ten fibers that sort and yield.
#include <algorithm>
#include <boost/fiber/all.hpp>
#include <random>
#include <vector>

static void work()
{
    std::mt19937 chance;
    std::vector<unsigned> numbers(500);
    for (int turn = 0; turn < 2000; turn++) {
        std::generate(numbers.begin(), numbers.end(), std::ref(chance));
        std::sort(numbers.begin(), numbers.end());
        boost::this_fiber::yield();
    }
}

int main()
{
    std::vector<boost::fibers::fiber> fibers;
    for (int i = 0; i < 10; i++)
        fibers.emplace_back(work);
    for (auto &fiber : fibers)
        fiber.join();
}
