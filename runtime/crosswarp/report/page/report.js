const { devices, results, findings, tables } = JSON.parse(document.getElementById("data").textContent);
const WORST_FIRST = ["crashed", "timeout", "failed", "xpassed", "xfailed", "skipped", "passed, no launch", "passed"];
const CELLS = { ".": "#eef2f6", 1: "#d3e9dd", 2: "#a9d8bd", 3: "#7cc39b", 4: "#4aa877", x: "#e0303e", n: "#7b2fbf" };
const LEGEND = { ".": "exact", 2: "within the bound", x: "wrong", n: "wrong NaN or infinity" };
const FIRST_PAGE = 15;
const NEXT_PAGE = 200;

const filters = document.getElementById("filters");
const list = document.getElementById("results");
const more = document.getElementById("more");
let matching = [];

// Strings become text nodes, so nothing in a result is ever read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter((child) => child));
  return made;
}

const pill = (result) => element("span", `pill ${result.status.split(" ").pop()}`, result.status);
const titled = (title, ...content) => element("div", "", element("h3", "", title), ...content);
const folded = (title, content) => element("details", "", element("summary", "", title), content);
const figure = (value) => (value > 1e300 ? "∞" : String(Number(value.toPrecision(3))));
const errorOf = (result) => (result.error_ratio === null ? "" : `error ${figure(result.error_ratio)} × bound`);

function picture({ shape, step, rows }) {
  const canvas = element("canvas", "");
  canvas.width = Math.max(...rows.map((row) => row.length));
  canvas.height = rows.length;
  canvas.style.width = `${canvas.width * Math.max(1, Math.floor(Math.min(560 / canvas.width, 220 / rows.length, 24)))}px`;
  const context = canvas.getContext("2d");
  rows.forEach((row, y) => [...row].forEach((cell, x) => {
    context.fillStyle = CELLS[cell];
    context.fillRect(x, y, 1, 1);
  }));
  const legend = Object.entries(LEGEND).flatMap(([cell, meaning]) => {
    const swatch = element("span", "swatch");
    swatch.style.background = CELLS[cell];
    return [swatch, meaning];
  });
  const scale = `Shape [${shape.join(", ")}]; a cell shows the worst of ${step.join(" × ")} elements.`;
  return titled("Where the output is wrong", canvas, element("p", "faint", ...legend), element("p", "faint", scale));
}

function source(text) {
  const block = element("pre", "source");
  text.split("\n").forEach((line, index) => {
    block.appendChild(element("span", "", `${line}\n`)).dataset.line = index + 1;
  });
  return block;
}

function reproduction(failure) {
  const parts = [failure.command && element("pre", "", failure.command)];
  if (failure.script) {
    const link = element("a", "", "Download reproduce.py");
    link.download = "reproduce.py";
    link.href = URL.createObjectURL(new Blob([failure.script]));
    parts.push(element("p", "", link));
  } else if (failure.script_path) {
    parts.push(element("p", "", "The script is at ", element("code", "", failure.script_path)));
  }
  if (failure.driver_report) {
    parts.push(element("p", "", "The driver is the suspect. Send its makers ", element("code", "", failure.driver_report)));
  }
  return titled("Reproduce", ...parts);
}

function body(result) {
  const failure = result.failure;
  const own = findings.filter((each) => each.tests.includes(result.nodeid));
  const others = results.filter((other) => other.case === result.case && other !== result);
  const elsewhere = others.map((other) =>
    element("p", "", pill(other), ` ${devices[other.device]} `, element("span", "faint", other.reason || errorOf(other))));
  return element("div", "body",
    element("p", "", result.reason),
    ...result.weak.map((why) => element("p", "", `Weak: ${why}`)),
    element("p", "faint", `Kernels launched: ${result.launches}, of which ${result.checks?.full ?? 0} checked in full`),
    ...result.gaps.map(([count, gap]) => element("p", "faint", `${count} ${gap}`)),
    ...result.measurements.map((each) =>
      element("p", "", `${each.name}: ${figure(each.value)} ${each.limit === null ? "" : `of ${figure(each.limit)} `}${each.unit}`)),
    element("div", "beside",
      failure?.picture && picture(failure.picture),
      element("div", "", others.length && titled("On the other devices", ...elsewhere), failure && reproduction(failure))),
    own.length && titled("Findings", ...own.map((each) => element("div", "", findingTitle("p", each), findingBody(each)))),
    failure?.findings.length && (own.length ? folded : titled)("Findings as text", element("pre", "findings", failure.findings.join("\n\n"))),
    failure && folded("Traceback", element("pre", "traceback", failure.text)),
    ...(failure?.kernels ?? []).map((kernel) => folded(`Kernel ${kernel.name}`, source(kernel.source))));
}

function row(result) {
  const details = element("details", "result", element("summary", "",
    pill(result),
    element("span", "name", result.case),
    element("span", "", devices[result.device]),
    element("span", "faint", result.lacks.length ? `needs ${result.lacks.join(", ")}` : result.weak.length ? "weak" : errorOf(result)),
    element("span", "faint", `${result.duration.toFixed(2)} s`)));
  details.addEventListener("toggle", () => details.append(body(result)), { once: true });
  return details;
}

function show(count) {
  const shown = list.children.length;
  list.append(...matching.slice(shown, shown + count).map(row));
  more.hidden = list.children.length === matching.length;
}

function filter() {
  const fields = filters.elements;
  const words = fields.text.value.toLowerCase().split(/\s+/);
  matching = results.filter((result) => {
    const text = `${result.nodeid} ${result.reason ?? ""} ${result.lacks} ${result.weak.map((why) => `weak ${why}`)}`.toLowerCase();
    return ["suite", "device", "status"].every((name) => ["", result[name]].includes(fields[name].value))
      && words.every((word) => text.includes(word));
  });
  document.getElementById("shown").textContent = `${matching.length} of ${results.length} tests`;
  list.replaceChildren();
  show(FIRST_PAGE);
  if (matching[0]?.failure) list.firstChild.open = true;
}

document.getElementById("finding-list")?.append(...findings.map(findingRow));
results.sort((a, b) => WORST_FIRST.indexOf(a.status) - WORST_FIRST.indexOf(b.status));
tables.gaps = gapRows();
for (const part of document.querySelectorAll("[data-table]")) listRows(part, tables[part.dataset.table]);
filters.addEventListener("input", filter);
filters.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", () => show(NEXT_PAGE));
for (const cell of document.querySelectorAll(".cell")) {
  cell.addEventListener("click", () => {
    filters.reset();
    filters.elements.suite.value = cell.dataset.suite;
    filters.elements.device.value = cell.dataset.device;
    filter();
    document.getElementById("tests").scrollIntoView();
  });
}
filter();
