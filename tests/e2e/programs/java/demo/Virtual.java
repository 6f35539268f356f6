package demo;

/** Works on a virtual thread that yields its carrier. By reflection, to compile for any JDK. */
public class Virtual {
    static void work() {
        for (int i = 0; i < 5000; i++) {
            Budget.sink = Cases.spin(i, 100_000);
            Thread.yield();
        }
    }

    public static void main(String[] arguments) throws Exception {
        Runnable task = () -> work();
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task))
            .join();
        Thread.sleep(300); // a JVM that has ended cannot be read
    }
}
