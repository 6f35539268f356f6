package demo;

/** Works on a virtual thread that yields its carrier, too far below `work` for the JVM to resume
 * all its frames at once. By reflection, to compile for any JDK. */
public class Virtual {
    static void descend(int depth) {
        if (depth > 0)
            descend(depth - 1);
        for (int i = 0; depth == 0 && i < 10_000; i++) {
            Budget.sink = Cases.spin(i, 100_000);
            Thread.yield();
        }
    }

    static void work() {
        descend(300);
    }

    public static void main(String[] arguments) throws Exception {
        Runnable task = () -> work();
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task))
            .join();
        Thread.sleep(300); // a JVM that has ended cannot be read
    }
}
