// recompile.js PROJECT: checks a project in this process for each line of input, as an editor does.
"use strict";

const ts = require("/usr/share/nodejs/typescript");

require("readline")
    .createInterface({ input: process.stdin })
    .on("line", () => {
        const everything = { skipLibCheck: false };
        const project = ts.getParsedCommandLineOfConfigFile(process.argv[2], everything, ts.sys);
        const program = ts.createProgram(project.fileNames, project.options);
        console.log(ts.getPreEmitDiagnostics(program).length);
    });
