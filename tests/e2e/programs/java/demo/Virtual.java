package demo;

/** Works on virtual threads that yield their carriers, too far down for the JVM to resume all their
 * frames at once. By reflection, to compile for any JDK. */
public class Virtual {
    static long end;
    static int steps = 100_000;
    static volatile Object garbage;

    /** More arguments than there are registers for. */
    static void descend(int depth, long a, long b, long c, long d, long e, long f, long g) {
        if (depth > 0)
            descend(depth - 1, b, c, d, e, f, g, a);
        for (int i = 0; depth == 0 && i < 20; i++) {
            Budget.sink = Cases.spin(i + a, steps);
            garbage = new byte[40_000];
            Thread.yield();
        }
    }

    static void deep() {
        while (System.nanoTime() < end)
            descend(300, 1, 2, 3, 4, 5, 6, 7);
    }

    static void shallow() {
        while (System.nanoTime() < end)
            descend(20, 1, 2, 3, 4, 5, 6, 7);
    }

    static Thread start(Runnable task) throws Exception {
        return (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class)
            .invoke(null, task);
    }

    public static void main(String[] arguments) throws Exception {
        end = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000_000;
        if (arguments.length > 1)
            steps = Integer.parseInt(arguments[1]);
        Thread[] threads = {start(() -> deep()), start(() -> shallow()), start(() -> deep())};
        for (Thread thread : threads)
            thread.join();
    }
}
