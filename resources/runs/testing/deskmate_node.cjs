// Preloaded into each `node --test` process: records uncaught errors, and the stack and coverage of tests.
// It is also the reporter, and the watchdog thread that interrupts a test that loops.
const fs = require("node:fs");
const { fileURLToPath } = require("node:url");
const { isMainThread, Worker, workerData } = require("node:worker_threads");

const { DESKMATE_ROOT, DESKMATE_SCRATCH, DESKMATE_OPTIONS } = process.env;
const { appendFileSync, readFileSync } = fs; // tests may mock them
const toPath = (name = "") => (name.startsWith("file:") ? fileURLToPath(name) : name);
const toRelativePath = (name) => toPath(name).replace(`${DESKMATE_ROOT}/`, "");
const writeRecord = (record) => appendFileSync(`${DESKMATE_SCRATCH}/records`, `${JSON.stringify(record)}\n`);

function readStatement(stack) {
  const [, name, line] = /^ +at (?:.*? \()?((?:file:)?\/.*):(\d+):\d+\)?$/m.exec(stack) ?? [];
  let statement = "";
  for (const text of name && fs.existsSync(toPath(name)) ? readFileSync(toPath(name), "utf8").split("\n").slice(line - 1, +line + 20) : []) {
    statement += text.trim();
    if (statement.split("(").length <= statement.split(")").length) break;
  }
  return statement;
}

function describeError(error) {
  const { inspect } = require("node:util");
  let message = error?.message === undefined ? inspect(error) : `${error.name}: ${error.message}`.trim();
  if (error?.code === "ERR_ASSERTION" && typeof error.actual !== "boolean" && error.operator !== "fail") {
    const format = (value) => inspect(value, { depth: 4, breakLength: Infinity, compact: true }).slice(0, 300);
    const headline = error.generatedMessage ? message.split("\n")[0] : message;
    message = `${headline}\nactual: ${format(error.actual)}\nexpected: ${format(error.expected)}`;
  } else if (error?.generatedMessage && /\(\s*$/.test(message)) {
    message = message.replace(/.*$/, () => readStatement(error.stack)); // Node quotes only the first line
  }
  return { status: "failed", message: message.slice(0, 4000), trace: String(error?.stack ?? "") };
}

module.exports = async function* reportTests(events) {
  const namesByFile = new Map();
  for await (const { type, data } of events) {
    if (type === "test:stdout" || type === "test:stderr") yield data.message;
    if (!["test:start", "test:pass", "test:fail"].includes(type)) continue;
    const path = toRelativePath(process.execArgv.includes("--test") ? data.entryFile ?? data.file : process.argv[1]);
    const names = (namesByFile.get(path) ?? []).slice(0, data.nesting).concat(data.name);
    namesByFile.set(path, names);
    const error = data.details?.error;
    const isSummary = error ? error.failureType === "subtestsFailed" : data.details?.type === "suite";
    if (type === "test:start" || isSummary) continue;
    const isFile = data.nesting === 0 && toRelativePath(data.name) === path;
    const id = isFile ? path : [path, ...names].join("::");
    const result = error && !data.todo ? describeError(error.cause ?? error) : { status: "passed" };
    if (data.skip || data.todo) result.status = "skipped";
    if (isFile && error) result.status = "crashed"; // the runner knows only the exit code
    writeRecord({ id, seconds: data.details.duration_ms / 1000, ...result });
    if (error && !isFile) yield `${id}\n${result.trace || result.message}\n`;
  }
};

// V8 lists ranges from the outside in. A line counts if its first token was executed.
function findCoveredLines({ url, functions }) {
  const source = readFileSync(toPath(url), "utf8");
  const executed = new Uint8Array(source.length);
  for (const { startOffset, endOffset, count } of functions.flatMap((entry) => entry.ranges)) {
    executed.fill(count ? 1 : 0, startOffset, endOffset);
  }
  let offset = 0;
  return source.split("\n").flatMap((line, index) => {
    const column = line.search(/[^\s})\];,]/);
    const isCovered = column >= 0 && executed[offset + column] && !/^\s*(\/\/|\/?\*)/.test(line);
    offset += line.length + 1;
    return isCovered ? [index + 1] : [];
  });
}

function traceTests(path, options) {
  const session = new (require("node:inspector").Session)();
  let currentId = path;
  function recordCoverage() {
    if (!options.coverage) return;
    session.post("Profiler.takePreciseCoverage", (error, { result = [] } = {}) => {
      const isProjectFile = (url) => toRelativePath(url) !== toPath(url) && !url.includes("/node_modules/");
      const scripts = result.filter(({ url }) => isProjectFile(url) && fs.existsSync(toPath(url)));
      const covered = scripts.map((script) => [toRelativePath(script.url), findCoveredLines(script)]);
      writeRecord({ id: currentId, covered: Object.fromEntries(covered) });
    });
  }
  if (options.coverage) {
    session.connect();
    session.post("Profiler.enable");
    session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
    process.on("exit", recordCoverage);
  }
  // node:test runs each test function in the scope of an AsyncResource that is the test itself.
  const { createHook, executionAsyncResource } = require("node:async_hooks");
  const getId = (test) => (test.parent ? `${getId(test.parent)}::${test.name}` : path);
  const testCount = new Int32Array(new SharedArrayBuffer(4));
  createHook({
    before() {
      const test = executionAsyncResource();
      if (test?.constructor?.name !== "Test" || !test.parent || getId(test) === currentId) return;
      recordCoverage();
      currentId = getId(test);
      Atomics.add(testCount, 0, 1);
    },
  }).enable();
  globalThis[Symbol.for("deskmate.abort")] = () => {
    Error.stackTraceLimit = 50;
    writeRecord({ id: currentId, status: "failed", timed_out: true, trace: new Error().stack });
    recordCoverage();
    process.reallyExit(1);
  };
  new Worker(__filename, { execArgv: [], workerData: { testCount, options } }).unref();
}

function watchMainThread({ testCount, options }) {
  const getCpuSeconds = () => process.cpuUsage().user / 1e6;
  let [lastCount, started] = [0, getCpuSeconds()];
  setInterval(() => {
    if (lastCount !== testCount[0]) [lastCount, started] = [testCount[0], getCpuSeconds()];
    const isOverdue = getCpuSeconds() - started > options.test_timeout_seconds;
    if (!isOverdue && !fs.existsSync(`${DESKMATE_SCRATCH}/interrupt`)) return;
    const session = new (require("node:inspector").Session)();
    session.connectToMainThread(); // its messages interrupt running JavaScript
    session.post("Runtime.evaluate", { expression: 'globalThis[Symbol.for("deskmate.abort")]()' });
  }, 50);
}

if (!isMainThread) {
  if (require.main === module) watchMainThread(workerData);
} else if (DESKMATE_OPTIONS && !process.execArgv.includes("--test")) {
  delete process.env.DESKMATE_OPTIONS; // a process that a test forks is not recorded
  const [path, options] = [toRelativePath(process.argv[1]), JSON.parse(DESKMATE_OPTIONS)];
  process.on("uncaughtExceptionMonitor", (error) => {
    // node:test installs a handler, which attributes the error to a test.
    if (!process.listenerCount("uncaughtException")) writeRecord({ id: path, ...describeError(error) });
  });
  if (options.is_traced) traceTests(path, options);
}
