// The kinds of chart. Each returns a function from the look (colours, width) to a Plotly figure.

const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "x", "triangle-down", "star"];
const PATTERNS = ["", "/", ".", "\\", "x", "-", "+"];
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash"];
const CROWDED = 30; // points on a line
const SHARE_AXIS = { tickformat: ".0%", range: [-0.04, 1.04], dtick: 0.25, ticklabelstandoff: 4 };
const cycle = (list, index) => list[index % list.length];

/** Plotly reads tags and entities in every label, so each label passes through here. */
const plain = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** Long names wrap, since two that are cut short can look alike. */
function wrap(text, width) {
  const pieces = text.match(new RegExp(`[^ /-]{1,${width - 1}}[ /-]?|.`, "gu")) ?? [];
  const rows = [""];
  for (const piece of pieces) {
    if (rows.at(-1).length + piece.length > width) rows.push("");
    rows[rows.length - 1] += piece;
  }
  return rows;
}
const label = (text, width = 36) => wrap(text, width).map(plain).join("<br>");
const hover = (...lines) => lines.map((line) => label(line, 40)).join("<br>");

function lookOf(node) {
  const style = getComputedStyle(node);
  const read = (name) => style.getPropertyValue(`--${name}`).trim();
  const series = read("series").split(/\s+/);
  const look = Object.fromEntries(
    ["text", "muted", "line", "surface", "sans"].map((n) => [n, read(n)]),
  );
  return { ...look, width: node.clientWidth, colour: (index) => cycle(series, index) };
}

function plotlyFigure(figure, look) {
  const { traces, height, x, y, ...rest } = figure(look);
  const axis = { automargin: true, fixedrange: true, zeroline: false, gridcolor: look.line };
  const names = traces
    .flatMap((trace) => trace.name?.split("<br>") ?? [])
    .map((line) => line.length);
  const columns = Math.max(1, Math.floor(look.width / (7 * Math.max(0, ...names) + 50)));
  const layout = {
    width: look.width,
    height: height + 21 * Math.ceil(names.length / columns),
    margin: { l: 10, r: 16, t: 10, b: 30 },
    paper_bgcolor: look.surface,
    plot_bgcolor: look.surface,
    font: { family: look.sans, size: 12, color: look.muted },
    hovermode: "closest",
    hoverlabel: { bgcolor: look.surface, bordercolor: look.muted, font: { color: look.text } },
    showlegend: names.length > 0,
    legend: {
      orientation: "h",
      xref: "container",
      x: 0,
      yref: "container",
      y: 1,
      yanchor: "top",
      traceorder: "normal",
      itemclick: false,
      itemdoubleclick: false,
      maxheight: 0.6,
    },
    xaxis: { ...axis, ...x },
    yaxis: { ...axis, ...y },
    ...rest,
  };
  const data = traces.map((trace) => ({ hoverinfo: "text", showlegend: !!trace.name, ...trace }));
  return { data, layout };
}

/** The height and the axis of a chart with one row for each label. */
function labelledRows(labels, look, leastHeight, around) {
  const width = Math.max(12, Math.min(36, Math.floor(look.width / 18)));
  const tallest = Math.max(...labels.map((text) => wrap(text, width).length));
  const y = {
    tickvals: labels.map((_, index) => index),
    ticktext: labels.map((text) => label(text, width)),
    tickfont: { color: look.text },
    ticklabelstandoff: 8,
    range: [labels.length - 0.5, -0.5],
    showgrid: false,
  };
  return { y, height: labels.length * Math.max(leastHeight, 16 * tallest + 6) + around };
}

/** `series` is [{name, values}], with a count for each label. Bars show shares of a row's total. */
const stackedBars = (labels, series) => (look) => {
  const totals = labels.map((_, row) => sum(series.map(({ values }) => values[row])));
  const traces = series.map(({ name, values }, index) => ({
    type: "bar",
    orientation: "h",
    name: plain(name),
    x: values.map((value, row) => value / totals[row] || 0),
    hovertext: values.map((n, row) => hover(labels[row], `${name}: ${n} of ${totals[row]}`)),
    marker: {
      color: look.colour(index),
      line: { color: look.surface, width: 1 },
      pattern: {
        shape: cycle(PATTERNS, index),
        fillmode: "overlay",
        fgcolor: look.surface,
        fgopacity: 0.6,
        size: 7,
        solidity: 0.2,
      },
    },
  }));
  const x = { ...SHARE_AXIS, range: [0, 1.01] };
  return { traces, x, ...labelledRows(labels, look, 32, 55), barmode: "stack", bargap: 0.35 };
};

/** `points` has a {value, note} for each label, and the note stands at the end of its bar. */
const bars =
  (labels, points, most = 1) =>
  (look) => {
    const trace = {
      type: "bar",
      orientation: "h",
      x: points.map((point) => point.value),
      text: points.map((point) => plain(point.note)),
      textposition: "outside",
      constraintext: "none",
      cliponaxis: false,
      hovertext: points.map((point, row) => hover(labels[row], point.note)),
      marker: { color: look.colour(0) },
    };
    const x = { visible: false, range: [0, most] };
    const margin = { l: 10, r: 80, t: 4, b: 4 };
    return { traces: [trace], x, ...labelledRows(labels, look, 30, 12), margin, bargap: 0.4 };
  };

/** A model keeps its colour and shape from chart to chart. */
const marker = (look, style, hollow) => ({
  color: hollow.map((each) => (each ? look.surface : look.colour(style))),
  line: { color: look.colour(style), width: 1.5 },
  symbol: cycle(SYMBOLS, style),
});

/** `series` is [{name, style, points}], with a {value, low, high, note} for each label. */
const dots = (labels, series) => (look) => {
  const traces = series.map(({ name, style, points }, index) => ({
    mode: "markers",
    name: label(name),
    x: points.map((point) => point.value),
    y: points.map((_, row) => row + ((index + 0.5) / series.length - 0.5) * 0.6),
    hovertext: points.map((point, row) => hover(labels[row], point.note)),
    marker: { color: look.colour(style), symbol: cycle(SYMBOLS, style), size: 9 },
    error_x: {
      array: points.map((point) => point.high - point.value || 0),
      arrayminus: points.map((point) => point.value - point.low || 0),
      color: look.colour(style),
      thickness: 1.5,
      width: 0,
    },
  }));
  const { y, height } = labelledRows(labels, look, 36, 60);
  const minor = {
    tickvals: labels.map((_, row) => row + 0.5),
    showgrid: true,
    gridcolor: look.line,
  };
  return { traces, height, x: { ...SHARE_AXIS, showgrid: false }, y: { ...y, minor } };
};

/** `series` is [{name, style, points}], with points of {x, y, hollow, note}. */
const lines = (series, x, y = SHARE_AXIS) => (look) => {
  const traces = series.map(({ name, style, points }) => ({
    mode: "lines+markers",
    name: label(name),
    x: points.map((point) => point.x),
    y: points.map((point) => point.y),
    hovertext: points.map((point) => hover(name, point.note)),
    marker: {
      ...marker(
        look,
        style,
        points.map((point) => point.hollow),
      ),
      size: points.length > CROWDED ? 5 : 7,
    },
    line: {
      color: look.colour(style),
      dash: cycle(DASHES, style),
      width: points.length > CROWDED ? 0.75 : 1.5,
    },
  }));
  return { traces, height: 300, x: { showgrid: false, ...x }, y };
};

/** As `lines`, but each value holds until the next point, and the last one to the right edge. */
const staircases = (series, x, y) => (look) => {
  const edge = 1.05 * Math.max(...series.map(({ points }) => points.at(-1).x)) || 1;
  const held = series.map(({ points, ...rest }) => ({ ...rest, points: [...points, { ...points.at(-1), x: 2 * edge }] }));
  const figure = lines(held, { range: [0, edge], ...x }, y)(look);
  for (const trace of figure.traces) {
    Object.assign(trace.line, { shape: "hv", width: 1.5 });
    Object.assign(trace.marker, { size: 6, maxdisplayed: CROWDED });
  }
  return figure;
};

/** `points` is [{name, style, x, y, front, hollow, note}]. A line steps along those on the front. */
const pareto = (points, x) => (look) => {
  const front = points.filter((point) => point.front).sort((a, b) => a.x - b.x);
  const edge = {
    mode: "lines",
    name: front.length > 1 ? "Pareto front" : undefined,
    x: front.map((point) => point.x),
    y: front.map((point) => point.y),
    line: { color: look.muted, dash: "dot", width: 1.5, shape: "hv" },
    hoverinfo: "skip",
    legendrank: 2000,
  };
  const traces = points.map((point) => ({
    mode: "markers",
    name: label(point.name),
    x: [point.x],
    y: [point.y],
    cliponaxis: false,
    hovertext: hover(point.name, point.note),
    marker: { ...marker(look, point.style, [point.hollow]), size: 11 },
  }));
  const range = [0, 1.1 * Math.max(...points.map((point) => point.x)) || 1];
  return { traces: [edge, ...traces], height: 320, x: { range, ...x }, y: SHARE_AXIS };
};
