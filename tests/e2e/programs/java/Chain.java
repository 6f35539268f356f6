/** A known chain: main, outer, middle, inner. */
public class Chain {
    static long inner(long x) {
        for (long i = 0; i < 100_000; i++)
            x = x * 31 + (x >>> 7);
        return x;
    }

    static long middle(long x) {
        return inner(x) + 1;
    }

    static long outer(long x) {
        return middle(x) + 1;
    }

    public static void main(String[] arguments) {
        demo.Budget budget = new demo.Budget(arguments);
        for (long x = 1; budget.lasts(); demo.Budget.sink = x)
            x = outer(x);
    }
}
