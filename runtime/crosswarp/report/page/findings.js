"use strict";

// Draws the checker's findings. report.js follows this in one script, and has the functions that make elements.

const MOST_COLUMNS = 25;
const TESTS_NAMED = 5;
const spell = (position) => `(${position.join(",")})`;
const threadOf = ({ block, thread }) => `${block} ${thread}`;

function findingStep(step, index, spansBlocks) {
  const who = (step.thread.length ? `thread ${spell(step.thread)}` : "some threads") + (spansBlocks ? ` of block ${spell(step.block)}` : "");
  const where = step.line === null ? "" : step.file && step.unit === "line" ? `${step.file}:${step.line}` : `${step.unit} ${step.line}`;
  return element("div", `step step${index}`,
    element("p", "", element("b", "", step.action), ` by ${who} `, element("span", "faint name", where)),
    step.text && element("pre", "", step.text),
    ...step.calls.map((call) => element("p", "faint", call)));
}

// A row for each thread and a column for each element. The two accesses that race are framed.
function touches({ steps, nearby, buffer, element: at }, spansBlocks) {
  // A launch that was too large for a second look has only its two accesses.
  if (!nearby.length) nearby = steps.map(({ block, thread }, step) => ({ step, block, thread, first: at, last: at }));
  const near = (touch) => [...Array(Math.min(touch.last - touch.first + 1, 256)).keys()].map((step) => touch.first + step);
  const columns = [...new Set(nearby.flatMap(near))]
    .sort((a, b) => Math.abs(a - at) - Math.abs(b - at)).slice(0, MOST_COLUMNS).sort((a, b) => a - b);
  const order = ({ block, thread }) => [...thread, ...block].reverse();
  const threads = [...new Map(nearby.map((touch) => [threadOf(touch), touch])).values()]
    .sort((a, b) => order(a).map((each, axis) => each - order(b)[axis]).find((each) => each) ?? 0);
  const rows = threads.map((who) => {
    const own = nearby.filter((touch) => threadOf(touch) === threadOf(who));
    const races = steps.some((step) => threadOf(step) === threadOf(who));
    const cells = columns.map((column) => {
      const sides = [0, 1].filter((side) => own.some((touch) => touch.step === side && touch.first <= column && column <= touch.last));
      const isOneLine = ["action", "file", "line"].every((key) => steps[0][key] === steps[1][key]);
      const marks = sides.slice(0, isOneLine ? 1 : 2).map((side) => element("b", `step${side}`, steps[side].action[0].toUpperCase()));
      return element("td", column !== at ? "" : races ? "at clash" : "at", ...marks);
    });
    return element("tr", "", element("th", races ? "racer" : "", `${spansBlocks ? `${spell(who.block)} ` : ""}${spell(who.thread)}`), ...cells);
  });
  const head = element("tr", "", element("th", "", spansBlocks ? "block, thread" : "thread"),
    ...columns.map((column) => element("th", column === at ? "at" : "", String(column))));
  return element("div", "",
    element("div", "scroll", element("table", "touches", element("thead", "", head), element("tbody", "", ...rows))),
    element("p", "faint", `What the threads nearby do to the elements of ${buffer} at these lines. R reads, W writes and A is atomic.`));
}

function findingTitle(tag, finding) {
  const mark = finding.allowed ? element("span", "pill xfailed", "allowed") : element("span", "pill failed", "found");
  return element(tag, "", mark, element("span", "name", finding.heading));
}

function findingBody(finding) {
  const spansBlocks = new Set(finding.steps.map((step) => spell(step.block))).size > 1;
  return element("div", "beside",
    element("div", "",
      ...finding.steps.map((step, index) => findingStep(step, index, spansBlocks)),
      element("p", "", finding.reason, finding.count > 1 && ` (${finding.count} times)`),
      ...finding.hints.map((hint) => element("p", "hint", hint)),
      finding.allowed && element("p", "hint", `Allowed by ${finding.allowed}`)),
    finding.kind === "race" && finding.element !== null && touches(finding, spansBlocks));
}

function findingRow(finding) {
  const { tests } = finding;
  const rest = tests.length > TESTS_NAMED ? ` and ${tests.length - TESTS_NAMED} more` : "";
  const details = element("details", "finding", findingTitle("summary", finding));
  const fill = () => details.append(element("div", "body",
    findingBody(finding), element("p", "faint name", `In ${tests.slice(0, TESTS_NAMED).join(", ")}${rest}`)));
  details.addEventListener("toggle", fill, { once: true });
  return details;
}
