// A chart with its numbers, on the screen, on paper and as files.

const PAPER_WIDTH = 660; // fits A4 and US Letter within their usual margins
const plotlyLoaded = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));
const figures = new WeakMap(); // of the elements with the class "plot"
const paperLook = () => ({ ...lookOf(document.querySelector(".paper")), width: PAPER_WIDTH });

function draw(node, look = lookOf(node)) {
  const { data, layout } = plotlyFigure(figures.get(node), look);
  Plotly.react(node, data, layout, { displayModeBar: false });
  node.style.minHeight = "";
}

/** A chart that is drawn when it comes into view, and again for a new width. */
function plot(title, figure) {
  const node = el("div", { class: "plot", role: "img", "aria-label": title });
  figures.set(node, figure);
  node.style.minHeight = "18rem";
  let width;
  const resized = new ResizeObserver(() => {
    if (node.clientWidth && node.clientWidth !== width && !printing) draw(node);
    width = node.clientWidth;
  });
  const nearby = new IntersectionObserver(
    (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      nearby.disconnect();
      resized.observe(node);
    },
    { rootMargin: "300px" },
  );
  plotlyLoaded.then(() => nearby.observe(node));
  return node;
}

let printing = false;
const redraw = () => printing || document.querySelectorAll(".js-plotly-plot").forEach((n) => draw(n));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
addEventListener("beforeprint", () => {
  printing = true;
  document.querySelectorAll(".plot").forEach((node) => draw(node, paperLook()));
});
addEventListener("afterprint", () => {
  printing = false;
  redraw();
});

/** Text that a spreadsheet would take for a formula gets a quote, as in the CSV export. */
function csvField(value) {
  if (typeof value !== "string") return value ?? "";
  const text = value.replace(/[\t\r\n]+/g, " ").replace(/(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g, "$1'");
  return `"${text.replaceAll('"', '""')}"`;
}

function csvOf(columns, rows) {
  const values = rows.map((row) => columns.map((column) => column.value(row)));
  const records = [columns.map((column) => column.title), ...values];
  return records.map((record) => `${record.map(csvField).join(",")}\r\n`).join("");
}

async function svgOf(figure) {
  const drawn = plotlyFigure(figure, paperLook());
  const { width, height } = drawn.layout;
  await plotlyLoaded;
  return Plotly.toImage(drawn, { format: "svg", imageDataOnly: true, width, height });
}

function downloadButton(title, extension, type, make) {
  async function save() {
    const href = URL.createObjectURL(new Blob([await make()], { type }));
    const stem = title.toLowerCase().match(/[a-z0-9]+/g).join("-");
    el("a", { href, download: `${stem}.${extension}` }).click();
  }
  const text = extension.toUpperCase();
  return el("button", { "aria-label": `Download ${title} as ${text}`, click: save }, text);
}

/** A chart with its numbers beneath it, or one sentence on why there is nothing to draw. */
function picture(title, figure, columns, rows, whenEmpty) {
  if (!rows.length) return empty(whenEmpty);
  const downloads = el(
    "div",
    { class: "controls downloads" },
    downloadButton(title, "svg", "image/svg+xml", () => svgOf(figure)),
    downloadButton(title, "csv", "text/csv", () => csvOf(columns, rows)),
  );
  const numbers = folded("Show the numbers", () => table(title, columns, rows));
  return [plot(title, figure), el("div", { class: "beneath" }, numbers, downloads)];
}

function chartCard(title, explanation, { figure, columns, rows, whenEmpty, size, after }) {
  const content = picture(title, figure, columns, rows, whenEmpty);
  return card(title, explanation, [content, rows.length > 0 && after], size);
}
