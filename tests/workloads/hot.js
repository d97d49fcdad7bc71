// hot.js MS: hot JavaScript under native frames, and native code under it.
"use strict";

function hotLoop(turns) {
    let sum = 0;
    for (let i = 0; i < turns; i++) sum = (sum * 31 + i) % 1000003;
    return sum;
}

function callsNative(turns) {
    return JSON.stringify(Array.from({ length: turns }, (_, i) => ({ i }))).length;
}

for (const end = Date.now() + Number(process.argv[2]); Date.now() < end; ) {
    hotLoop(1000000);
    callsNative(2000);
}
