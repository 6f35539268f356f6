/** Calls interpreted|native: for 2 s, a compiled loop calls a method that does next to nothing. */
public class Calls {
    static long sink;

    static long interpreted(long x) {
        return x + 1;
    }

    static long loop(long x, boolean isNative) {
        for (int i = 0; i < 10_000; i++)
            x = isNative ? x + Runtime.getRuntime().maxMemory() : interpreted(x);
        return x;
    }

    public static void main(String[] arguments) {
        for (long end = System.nanoTime() + 2_000_000_000L; System.nanoTime() < end;)
            sink = loop(sink, arguments[0].equals("native"));
    }
}
