// Takes each of several paths in turn, for ever. The first time, each prints its own backtrace.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Demo;

static unsafe class Paths
{
    const int Rounds = 20000;
    static volatile int sink;

    // Before .NET 9 a trace has no lines beyond a dynamic method, so those frames are noted earlier.
    static string beyondDynamic;

    [MethodImpl(NoInlining)]
    static string Backtrace(int skipped)
    {
        var shown = new List<string>();
        foreach (var frame in new StackTrace(skipped + 1, true).GetFrames()) {
            var method = frame.GetMethod();
            var type = method.DeclaringType;
            if (type == null) return string.Join(", ", shown) + $", [\"{method.Name}\", 0], {beyondDynamic}";
            type = type.IsGenericType ? type.GetGenericTypeDefinition() : type;
            if (method.Name != "bsearch") // C, which has a native frame
                shown.Add($"[\"{type.FullName}.{method.Name}\", {frame.GetFileLineNumber()}]");
        }
        return string.Join(", ", shown);
    }

    [MethodImpl(NoInlining)]
    static void Trace() { Console.WriteLine($"[{Backtrace(1)}]"); }

    [MethodImpl(NoInlining)]
    static void plain(bool first) { if (first) Trace(); for (int i = Rounds; i > 0; i--) sink++; }

    // Too small to keep a frame pointer.
    [MethodImpl(NoInlining)]
    static int CallsPlain(bool first) { plain(first); return 1; }

    [UnmanagedCallersOnly]
    static int callback(int* first, int* other) { if (*first == 1) Trace(); for (int i = Rounds; i > 0; i--) sink++; return 0; }

    [DllImport("libc")]
    static extern void bsearch(int* key, int* items, long count, long size, delegate* unmanaged<int*, int*, int> compare);

    [MethodImpl(NoInlining)]
    static int through_c(int first) { bsearch(&first, &first, 1, sizeof(int), &callback); return 1; }

    struct Item : IEquatable<Item>
    {
        public bool First;
        [MethodImpl(NoInlining)]
        public bool Equals(Item other) { if (First) Trace(); for (int i = Rounds; i > 0; i--) sink++; return true; }
    }

    // The library's generic code, compiled for a type of ours.
    [MethodImpl(NoInlining)]
    static int Finds(Item[] items) { return Array.LastIndexOf(items, items[0], 0, 1) + 1; }

    [MethodImpl(NoInlining)]
    static int Generic<T>(bool first) { if (first) Trace(); for (int i = Rounds; i > 0; i--) sink++; return 1; }

    [MethodImpl(NoInlining)]
    static int Allocates(bool first, int size) { byte* bytes = stackalloc byte[size]; return Generic<string>(first) + bytes[0]; }

    [MethodImpl(NoInlining)]
    static int Emitted(bool first) { if (first) Trace(); for (int i = Rounds; i > 0; i--) sink++; return 1; }

    static Func<bool, int> Emit()
    {
        var method = new DynamicMethod("MadeLate", typeof(int), new[] { typeof(bool) }, typeof(Paths));
        var code = method.GetILGenerator();
        code.Emit(OpCodes.Ldarg_0);
        code.Emit(OpCodes.Call, ((Func<bool, int>)Emitted).Method);
        code.Emit(OpCodes.Neg);
        code.Emit(OpCodes.Ret);
        return method.CreateDelegate<Func<bool, int>>();
    }

    [MethodImpl(NoInlining)]
    static int Deep(int depth, bool first)
    {
        if (depth > 0) return Deep(depth - 1, first) + 1;
        if (first) Trace(); for (int i = Rounds; i > 0; i--) sink++; return 0;
    }

    [MethodImpl(NoInlining)]
    static void Turn(bool first, Item[] items, Func<bool, int> emitted)
    {
        items[0].First = first;
        CallsPlain(first);
        through_c(first ? 1 : 0);
        Finds(items);
        Allocates(first, 300);
        if (first) beyondDynamic = Backtrace(0); emitted(first);
        Deep(40, first);
        sink++;
    }

    static void Main()
    {
        var items = new Item[1];
        var emitted = Emit();
        for (bool first = true;; first = false) {
            Turn(first, items, emitted);
            if (first) Console.WriteLine();
        }
    }
}
