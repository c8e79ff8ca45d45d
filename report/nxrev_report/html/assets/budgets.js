// Score against budget: what fewer calls, tokens or dollars would have bought.

const BUDGETS = [
  { field: "calls", noun: "calls", show: count, ticks: {} },
  { field: "tokens", noun: "tokens", show: count, ticks: {} },
  { field: "cost_usd", noun: "dollars", show: dollars, ticks: { tickprefix: "$" } },
];

/** `ranking` is the rows, in the order that gives each its colour. `tower` is a name, or null. */
function budgetCard(report, ranking, tower, { field, noun, show, ticks }) {
  const all = report.score_against_budget.filter((row) => row.tower === tower);
  const known = all.filter((row) => row[field]);
  const [score, showScore] = tower ? ["Mean floors", floorCount] : ["Pass rate", percent];
  const series = known.map((row) => ({
    name: row.model,
    style: ranking.findIndex((each) => each.name === row.model),
    points: row[field].map((point) => ({
      x: point.spent,
      y: point.score,
      note: `${showScore(point.score)} within ${show(point.spent)}${field === "cost_usd" ? "" : ` ${noun}`}`,
    })),
  }));
  const names = (rows) => rows.map((row) => row.model).join("; ");
  const [unknown, late] = [all.filter((row) => !row[field]), known.filter((row) => row.attempts_without_logs)];
  const notes = [
    unknown.length > 0 && `Left out, since their ${noun} were not fully reported: ${names(unknown)}.`,
    late.length > 0 && `Drawn too far right, since some attempts have lost their logs: ${names(late)}.`,
  ].filter(Boolean);
  const explanation =
    `The score, had each attempt been stopped at that many ${noun}. ` +
    "The model was told the full budget, and might work otherwise with a smaller one.";
  const x = { title: { text: `${noun[0].toUpperCase()}${noun.slice(1)} spent in one attempt` }, ...ticks };
  const y = tower ? { rangemode: "tozero", title: { text: score } } : SHARE_AXIS;
  return chartCard(`${tower ? "Floors" : "Score"} against ${noun} spent`, explanation, {
    figure: staircases(series, x, y),
    columns: [
      modelColumn("model"),
      numberColumn(x.title.text, (point) => point.spent, show),
      numberColumn(score, (point) => point.score, showScore),
    ],
    rows: known.flatMap((row) => row[field].map((point) => ({ model: row.model, ...point }))),
    whenEmpty: `No row has a score with its ${noun} reported.`,
    after: notes.length > 0 && bullets(notes),
    size: "half",
  });
}

const budgetCards = (report) => BUDGETS.map((kind) => budgetCard(report, report.leaderboard, null, kind));

/** Floors against calls stand with the tower's ranking. */
const towerBudgetCards = (report, tower) =>
  BUDGETS.slice(1).map((kind) => budgetCard(report, tower.rows, tower.name, kind));
