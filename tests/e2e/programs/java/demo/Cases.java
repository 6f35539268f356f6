package demo;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.security.MessageDigest;
import java.util.function.LongUnaryOperator;
import java.util.zip.CRC32;

/** Kinds of frame that are hard to walk. Takes the seconds for each case, then their names. */
public class Cases {
    interface Step { long apply(long x); }
    abstract static class Base implements Step { abstract long turn(long x); }
    static class A extends Base {
        public long apply(long x) { return x + 1; }
        long turn(long x) { return x ^ 5; }
    }
    static class B extends Base {
        public long apply(long x) { return x * 3; }
        long turn(long x) { return x - 7; }
    }
    static class C extends Base {
        public long apply(long x) { return x >>> 1; }
        long turn(long x) { return ~x; }
    }

    static final Base[] OBJECTS = {new A(), new B(), new C(), new B()};
    static final Step[] STEPS = {new A(), new B(), new C(), new B()};
    static final byte[] FROM = new byte[1 << 16], TO = new byte[1 << 16];
    static final CRC32 CRC = new CRC32();
    static final LongUnaryOperator LAMBDA = x -> spin(x, 300);
    static MethodHandle handle;
    static Object kept;

    static long spin(long x, long steps) {
        for (long i = 0; i < steps; i++)
            x = x * 31 + (x >>> 7);
        return x;
    }

    /** Nothing but dispatch, prologues and epilogues. */
    static long dispatch(long x) {
        for (int i = 0; i < 20_000; i++) {
            x = OBJECTS[i & 3].turn(x);
            x = STEPS[i & 3].apply(x);
        }
        return x;
    }

    static long compiledLeaf(long a, long b, long c, long d, long e, long f, long g, long h) {
        return a + b + c + d + e + f + g + h;
    }

    static long interpreted(long a, long b, long c, long d, long e, long f, long g, long h) {
        long local = a;
        return compiledLeaf(local, b, c, d, e, f, g, h);
    }

    /** Run with `interpreted` kept from the compilers. Some arguments go by the stack. */
    static long adapters(long x) {
        for (int i = 0; i < 10_000; i++)
            x = interpreted(x, i, 2, 3, 4, 5, 6, 7);
        return x;
    }

    static long intrinsics(long x) throws Exception {
        for (int i = 0; i < 20; i++) {
            System.arraycopy(FROM, i, TO, 0, FROM.length - 100);
            CRC.update(TO, 0, TO.length);
            for (int j = 0; j < 50; j++)
                x += (long) (1e6 * Math.pow(1.5 + j, 0.3 + (x & 7)));
        }
        return x + MessageDigest.getInstance("SHA-256").digest(FROM)[0];
    }

    static void fail(long x) {
        throw new IllegalStateException();
    }

    /** Calls into the JVM: exceptions, large allocations and so collections. */
    static long runtime(long x) {
        for (int i = 0; i < 200; i++) {
            kept = new long[2][1000 + i];
            try {
                fail(x);
            } catch (IllegalStateException expected) {
                x++;
            }
        }
        return x;
    }

    static long viaHandle(long x) {
        return LAMBDA.applyAsLong(x);
    }

    static long handles(long x) throws Throwable {
        for (int i = 0; i < 2000; i++)
            x = (long) handle.invokeExact(x);
        return x;
    }

    static long callBack(long x) {
        return spin(x, 100_000);
    }

    static native long inC(long x);

    static long jni(long x) {
        return inC(x);
    }

    static long spinAndMeet(long x, long steps, Runnable meeting) {
        meeting.run();
        return spin(x, steps);
    }

    static class Only { long value() { return 1; } }
    static class Second extends Only { long value() { return 2; } }
    static Only only = new Only();

    /** Compiled on the belief that Only has no subclass, which fails while it is on the stack. */
    static long believer(long x, long steps, Runnable meeting) {
        return spinAndMeet(x, steps, meeting) + only.value();
    }

    static long deoptimized(long x) {
        Runnable nothing = () -> { };
        for (int i = 0; i < 30_000; i++)
            x = believer(x, 1, nothing);
        return believer(x, 150_000_000, () -> kept = new Second());
    }

    /** One call, so it can be compiled only by replacement on the stack. */
    static long replaced(long x) {
        for (long i = 0; i < 150_000_000; i++)
            x = x * 31 + (x >>> 7);
        return x;
    }

    static long descend(long x, int depth) {
        return depth == 0 ? spin(x, 150_000_000) : descend(x, depth - 1) + 1;
    }

    static long deep(long x) {
        for (int i = 0; i < 2; i++)
            x = descend(x, 1000);
        return x;
    }

    static long größe𝒳(long x) {
        return spin(x, 100_000);
    }

    static long run(String name, long x) throws Throwable {
        switch (name) {
        case "dispatch": return dispatch(x);
        case "adapters": return adapters(x);
        case "intrinsics": return intrinsics(x);
        case "runtime": return runtime(x);
        case "handles": return handles(x);
        case "jni": return jni(x);
        case "deoptimized": return deoptimized(x);
        case "replaced": return replaced(x);
        case "deep": return deep(x);
        case "unicode": return größe𝒳(x);
        default: throw new IllegalArgumentException(name);
        }
    }

    public static void main(String[] arguments) throws Throwable {
        System.loadLibrary("cases");
        handle = MethodHandles.lookup().findStatic(Cases.class, "viaHandle",
                                                   MethodType.methodType(long.class, long.class));
        for (int i = 1; i < arguments.length; i++)
            for (Budget budget = new Budget(arguments); budget.lasts();)
                Budget.sink = run(arguments[i], i);
        Thread.sleep(300); // a JVM that has ended cannot be read
    }
}
