// Tables that are too long to draw whole. A cell is its text, or that, the outcome that colours it, and its words in full.

const FIRST_ROWS = 10;
const NEXT_ROWS = 200;

// A row for each test that does not pass everywhere, with the worst first.
function gapRows() {
  const cases = new Map();
  for (const result of results) cases.set(result.case, (cases.get(result.case) ?? new Map()).set(result.device, result));
  // A column is too narrow for `max_threads_per_block = 1024 (has 128)`, which the list of tests has.
  const short = (lack) => lack.replace(/^max_(.*?)(?:_per_block)? = (\d+) \(has (\d+)\)$/, "$1 $2\u00a0> $3");
  const isGap = ({ outcome }) => !["passed", "skipped"].includes(outcome);
  const inFull = (result) => (isGap(result) ? `${devices[result.device]}: ${result.lacks.join(", ") || result.status}` : "");
  const cell = (result) =>
    result ? [result.lacks.map(short).join("\n") || result.status, result.status.split(" ").pop(), inFull(result)] : ["not run", "skipped"];
  return [...cases]
    .filter(([, row]) => [...row.values()].some(isGap))
    .map(([name, row]) => [name, ...Object.keys(devices).map((device) => cell(row.get(device)))]);
}

function tableRow(cells) {
  return element("tr", "", ...cells.map((cell, column) => {
    const [text, tone = "", title = ""] = [cell].flat();
    // A long name may break after an underscore.
    const parts = text.split(/(?<=_|::)/).flatMap((part) => [part, element("wbr", "")]);
    return Object.assign(element(column ? "td" : "th", tone, ...parts), { title });
  }));
}

function listRows(part, rows) {
  const [input, count, body, button] = ["input", ".filter span", "tbody", "button"].map((each) => part.querySelector(each));
  const texts = rows.map((row) => row.flatMap((cell) => [cell].flat().filter((_, place) => place !== 1)).join(" ").toLowerCase());
  let chosen = rows;
  const add = (most) => {
    body.append(...chosen.slice(body.children.length, body.children.length + most).map(tableRow));
    button.hidden = body.children.length === chosen.length;
  };
  const choose = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    chosen = rows.filter((_, index) => words.every((word) => texts[index].includes(word)));
    count.textContent = `${chosen.length} of ${rows.length}`;
    body.replaceChildren();
    add(FIRST_ROWS);
  };
  input.addEventListener("input", choose);
  button.addEventListener("click", () => add(NEXT_ROWS));
  choose();
}
