// points.js SEED COUNT EVERY [threads]: calls its way to random points. At one in EVERY it stops,
// and prints its stack trace. With many between, most of that is optimised and inlined.
"use strict";

const fs = require("fs");
const vm = require("vm");
const { Worker, workerData } = require("worker_threads");
const callBack = require("./points.node");

const [seed, count, every, how] = workerData || process.argv.slice(2);
const period = Number(every);
let state = Number(seed) + 1;
let reached = 0;
let stopped = 0;
let isPreparing = false;

function below(limit) {
    state = (Math.imul(state, 1103515245) + 12345) & 0x3fffffff;
    return (state >> 12) % limit;
}


Error.stackTraceLimit = Infinity;
Error.prepareStackTrace = (error, sites) => sites;

function describe(site) {
    const name = site.getFunctionName() || `<anonymous:${site.getEnclosingLineNumber()}>`;
    return [name, site.getFileName(), site.getLineNumber()];
}

function point() {
    const sites = new Error().stack.slice(1).filter((at) => at.getFileName() && !at.isAsync());
    const frames = sites.map(describe).reverse();
    if (isPreparing) {
        return;
    }
    const next = Date.now() + 1;
    while (Date.now() < next + 3) {
        JSON.stringify(frames);
    }
    const tid = Number(fs.readlinkSync("/proc/thread-self").split("/").pop());
    const [since, until] = [next * 1e6, (next + 3) * 1e6];
    fs.writeSync(1, JSON.stringify({ tid, since, until, frames }) + "\n");
    stopped++;
}

class Cart {
    constructor(depth) {
        this.sum = goOn(depth);
    }

    static price(depth) {
        return 2 * new Cart(depth).sum;
    }
}

function byMethod(depth) {
    return Cart.price(depth) + 1;
}

function byBuiltin(depth) {
    let sum = 0;
    [depth].forEach((each) => {
        sum += goOn(each);
    });
    return sum;
}

function byFreshClosure(depth) {
    const kept = [depth];
    const fresh = () => goOn(kept[0]) + 1;
    return (below(2) ? fresh : goOn)(depth);
}

function* numbers(depth) {
    yield goOn(depth);
}

function byGenerator(depth) {
    return numbers(depth).next().value;
}

function byReplacing(depth) {
    return "a cart".replace(/c[a-z]+t/, function replacer() {
        return goOn(depth);
    }).length;
}

function größe一(depth) {
    try {
        return goOn(
            depth,
        );
    } finally {
        state ^= 1;
    }
}

function byAddOn(depth) {
    return callBack(goOn, depth) + 1;
}

const filler = "\n depth ^= 0;".repeat(200);
const long = `(goOn) => function long(depth) {${filler}\n return goOn(depth); }`;
const byOtherScript = vm.runInThisContext(long, { filename: "made.js", lineOffset: 1000 })(goOn);
const WAYS = [byMethod, byBuiltin, byFreshClosure, byGenerator, byReplacing, größe一, byAddOn];
WAYS.push(byOtherScript);

function goOn(depth) {
    if (depth) {
        return WAYS[below(WAYS.length)](depth - 1) & 0xffff;
    }
    if (++reached % period === 0 || isPreparing) {
        point();
    }
    return reached & 0xffff;
}

// V8 makes a function's table of lines only once a stack trace needs it.
function makeTables() {
    for (isPreparing = true; reached < 300; ) {
        goOn(below(9));
    }
    isPreparing = false;
}

function run() {
    makeTables();
    while (stopped < Number(count)) {
        goOn(below(9));
    }
}

function isAskedToRun() {
    const byte = Buffer.alloc(1);
    let length = 0;
    while (fs.readSync(0, byte) && byte[0] !== 10) {
        length++;
    }
    return length > 0;
}

while (!workerData && fs.writeSync(1, "ready\n") && isAskedToRun()) {
    for (const end = Date.now() + 20; Date.now() < end; );
}
if (how === "threads") {
    [0, 1, 2].forEach((n) => new Worker(__filename, { workerData: [n, count / 3, every] }));
} else {
    run();
}
// A worker's heap goes with it, and on a busy machine its names may not have been read yet.
if (workerData) {
    setTimeout(() => {}, process.env.SANITIZE ? 3000 : 1000);
}
