// Takes each of several paths in turn, for ever. The first time, each prints its own backtrace.
const fs = require("fs");
const ROUNDS = 4000;
let sum = 0;
Error.stackTraceLimit = Infinity;
Error.prepareStackTrace = (_, sites) => sites.slice(1).filter(site => site.getFileName() === __filename)
    .map(site => [site.getFunctionName() || "(anonymous)", site.getLineNumber()]);
function trace() { fs.writeSync(1, JSON.stringify(new Error().stack) + "\n"); }

function plain(first) { if (first) trace(); for (let i = ROUNDS; i; i--) sum = sum * 3 + i & 0xffff; }
function callsPlain(first) {
    plain(first);
}

function other(first) { if (first) trace(); for (let i = ROUNDS; i; i--) sum = sum * 5 + i & 0xffff; }
function callsOther(first) {
    other(first);
}

function callback(first) { if (first) trace(); for (let i = ROUNDS; i; i--) sum = sum * 7 + i & 0xffff; return first; }
function throughC(first) {
    JSON.stringify(0, function größe() { return callback(first); });
}

class Shop {
    constructor(first) { if (first) trace(); for (let i = ROUNDS; i; i--) sum = sum * 9 + i & 0xffff; }
    static serve(first) {
        return new Shop(first);
    }
}

function* generate() { for (;;) { if (yield) trace(); for (let i = ROUNDS; i; i--) sum = sum * 11 + i & 0xffff; } }
function resumes(generator, first) {
    generator.next(first);
}

function deep(depth, first) {
    if (depth) return deep(depth - 1, first) + 1;
    if (first) trace(); for (let i = ROUNDS; i; i--) sum = sum * 13 + i & 0xffff;
    return 0;
}

function turn(generator, first) {
    callsPlain(first);
    callsOther(first);
    throughC(first);
    Shop.serve(first);
    resumes(generator, first);
    deep(20, first);
}

const generator = generate();
generator.next();
for (let first = true; ; first = false) {
    turn(generator, first);
    if (first) fs.writeSync(1, "\n");
}
