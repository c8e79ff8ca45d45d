// Elements, number formats and tables. Strings become text nodes; nothing here parses markup.

const PAGE_ROWS = 25;
const NONE = "–";

function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

function format(options) {
  const formatter = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? NONE : formatter.format(value));
}
const count = format({ maximumFractionDigits: 0 });
const compact = format({ notation: "compact", maximumSignificantDigits: 3 });
const cents = format({ style: "currency", currency: "USD" });
const smallChange = format({ style: "currency", currency: "USD", maximumSignificantDigits: 2 });
const dollars = (value) => (value > 0 && value < 0.1 ? smallChange : cents)(value);
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const words = (identifier) => identifier.replaceAll("_", " ");
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const distinct = (values) => [...new Set(values)];
const collator = new Intl.Collator("en", { numeric: true });

/** Rounds as the terminal does: exact ties go to even, only none is 0%, and only all 100%. */
function percent(share) {
  if (share == null) return NONE;
  const points = 100 * (share > 0 && share < 1 ? Math.min(Math.max(share, 0.001), 0.999) : share);
  return `${(points % 1 === 0.25 ? points - 0.05 : points).toFixed(1)}%`;
}

const named = (text) => el("span", { class: "name" }, text);
const small = (text) => el("small", {}, text);
const badge = (text, kind = "") => el("span", { class: `badge ${kind}` }, text);
const empty = (text) => el("p", { class: "empty" }, text);
const bullets = (lines) =>
  el(
    "ul",
    { class: "notes" },
    lines.map((line) => el("li", {}, line)),
  );
const scroller = (label, content) =>
  el("div", { class: "scroll", role: "group", "aria-label": label, tabindex: 0 }, content);

function card(title, explanation, content, size = "") {
  const header = el("header", {}, el("h3", {}, title), el("p", {}, explanation));
  return el("article", { class: `card ${size}` }, header, content);
}

/** A disclosure whose content is built when it is first opened. */
function folded(summary, build) {
  const details = el("details", {}, el("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(build()), { once: true });
  return details;
}

/** A column sorts and filters by `value(row)`, and shows `show(value, row)`. */
const textColumn = (title, value, show = named) => ({ title, value, show });
const numberColumn = (title, value, show = count) => ({ title, value, show, kind: "number" });

/** Unknown values go last in both directions: an unreported cost is not the cheapest. */
function ordering(column, direction) {
  return (rowA, rowB) => {
    const [a, b] = [column.value(rowA), column.value(rowB)];
    if (a == null || b == null) return (a == null) - (b == null);
    return direction * (column.kind ? a - b : collator.compare(a, b));
  };
}

/** A sortable table, a page at a time. `filter` is the label of its search box, if it has one. */
function table(label, columns, rows, { filter } = {}) {
  let [sorted, query, start] = [rows, "", 0];
  const body = el("tbody");
  const status = el("span", { class: "muted", role: "status" });
  const turn = (text, step) => el("button", { click: () => draw(start + step) }, text);
  const [previous, next] = [turn("Previous", -PAGE_ROWS), turn("Next", PAGE_ROWS)];
  const footer = el("div", { class: "controls" }, previous, next, status);

  const searched = columns.filter((column) => !column.kind);
  function matches(row) {
    const text = searched
      .map((column) => column.value(row))
      .join(" ")
      .toLowerCase();
    return query.split(/\s+/).every((word) => text.includes(word));
  }

  function draw(from) {
    start = from;
    const found = query ? sorted.filter(matches) : sorted;
    const shown = found.slice(start, start + PAGE_ROWS);
    const cell = (row, column) =>
      el("td", { class: column.kind }, column.show(column.value(row), row));
    body.replaceChildren(
      ...shown.map((row) =>
        el(
          "tr",
          {},
          columns.map((c) => cell(row, c)),
        ),
      ),
    );
    previous.disabled = start === 0;
    next.disabled = start + PAGE_ROWS >= found.length;
    previous.hidden = next.hidden = found.length <= PAGE_ROWS;
    footer.hidden = next.hidden && !query && found.length > 0;
    status.textContent = found.length
      ? `${count(start + 1)}–${count(start + shown.length)} of ${count(found.length)}`
      : "Nothing matches this filter.";
  }

  function sortBy(column, header) {
    const was = header.getAttribute("aria-sort");
    const descending = was ? was === "ascending" : Boolean(column.kind) && !column.lowFirst;
    for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", descending ? "descending" : "ascending");
    sorted = [...rows].sort(ordering(column, descending ? -1 : 1));
    draw(0);
  }

  const headers = columns.map((column) => {
    const button = el("button", { click: () => sortBy(column, button.parentNode) }, column.title);
    return el("th", { scope: "col", class: column.kind }, button);
  });
  function search(event) {
    query = event.target.value.trim().toLowerCase();
    draw(0);
  }
  const box = filter && el("label", {}, filter, el("input", { type: "search", autocomplete: "off", input: search }));
  const head = el("thead", {}, el("tr", {}, headers));
  draw(0);
  return el(
    "div",
    { class: "stack" },
    box && el("div", { class: "controls" }, box),
    scroller(label, el("table", { "aria-label": label }, head, body)),
    footer,
  );
}
