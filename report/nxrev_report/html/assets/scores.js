// The first three questions: which model is better, is the difference real, and what did it cost.

const interval = (rate) => `${percent(rate.low)} to ${percent(rate.high)}`;
const describeRate = (rate) => `${percent(rate.value)} (${interval(rate)})`;
const modelColumn = (field) => textColumn("Model", (row) => row[field]);

const intervalColumns = (title, rate) => [
  numberColumn(title, (row) => rate(row).value, percent),
  numberColumn(`${title}, low`, (row) => rate(row).low, percent),
  numberColumn(`${title}, high`, (row) => rate(row).high, percent),
];

/** A mean with its interval, on a scale from 0 to `most`. */
function score(mean, show = percent, most = 1) {
  if (!mean) return NONE;
  const at = (value) => `${(100 * value) / most}%`;
  const range = el(
    "span",
    { class: "range", "aria-hidden": true },
    el("i", { style: `left: ${at(mean.low)}; right: ${at(most - mean.high)}` }),
    el("b", { style: `left: ${at(mean.value)}` }),
  );
  const bounds = small(`${show(mean.low)} to ${show(mean.high)}`);
  const number = el("span", {}, el("strong", {}, show(mean.value)), bounds);
  return el("span", { class: "score" }, number, range);
}

const rankColumn = {
  ...numberColumn(
    "#",
    (row) => row.rank,
    (rank, row) => (rank == null ? NONE : `${row.tied ? "=" : ""}${rank}`),
  ),
  lowFirst: true,
};
const nameColumn = (marks = () => null) =>
  textColumn(
    "Model",
    (row) => row.name,
    (name, row) => [el("strong", {}, named(name)), marks(row)],
  );
const passRateColumn = numberColumn(
  "Pass rate, 95% interval",
  (row) => row.pass_rate?.value,
  (_, row) => score(row.pass_rate),
);
const refusalsColumn = (without) =>
  numberColumn(
    "Refusals",
    (row) => row.refusals,
    (refusals, row) => [count(refusals), refusals > 0 && small(`${without(row)} without them`)],
  );

/** `covered` gives the number with a score, and the names of those without. */
const coverageColumn = (title, covered) =>
  numberColumn(
    title,
    (row) => covered(row)[0],
    (have, row) => [
      `${have} of ${have + covered(row)[1].length}`,
      small(plural(row.attempts, "attempt")),
      row.missing_attempts > 0 && small(`${count(row.missing_attempts)} missing`),
    ],
  );

function missingMarks(missing, noun, row) {
  const mark = missing.length > 0 && badge(`${plural(missing.length, noun)} missing`, "warn");
  if (mark) mark.title = missing.join(", ");
  return [mark, row.served_by.length > 0 && badge("another model", "warn")];
}

function auditedColumn(title, field) {
  const show = (_, { [field]: rate }) =>
    rate && rate.value == null
      ? ["unaudited", small(`${percent(rate.at_least)} to ${percent(rate.at_most)}`)]
      : percent(rate?.value);
  return numberColumn(title, (row) => row[field]?.value, show);
}

function leaderboard({ leaderboard: rows, notes }) {
  const columns = [
    rankColumn,
    nameColumn((row) => [
      missingMarks(row.missing_tasks, "task", row),
      row.unverified_key_attempts > 0 && badge("unconfirmed keys", "warn"),
    ]),
    passRateColumn,
    numberColumn("Cost per solve", (row) => row.cost_per_solve, dollars),
    refusalsColumn((row) => percent(row.pass_rate_without_refusals?.value)),
    rows.some((row) => row.closed_book_tasks.length) &&
      numberColumn(
        "Without closed-book tasks",
        (row) => row.pass_rate_without_closed_book_tasks?.value,
        percent,
      ),
    auditedColumn("Credited", "verified"),
    auditedColumn("Backed", "verified_strict"),
    numberColumn(
      "Tokens per solve",
      (row) => row.tokens_per_solve,
      (tokens, row) => [
        compact(tokens),
        small(`${row.attempts_without_tokens && row.total_tokens ? "≥ " : ""}${compact(row.total_tokens)} in all`),
      ],
    ),
    numberColumn("Malformed calls", (row) => row.malformed_calls),
    coverageColumn("Tasks covered", (row) => [row.pass_rate?.tasks ?? 0, row.missing_tasks]),
    numberColumn(
      "Faults",
      (row) => row.faults,
      (faults, row) => [
        count(faults),
        faults > 0 && small(`${percent(row.pass_rate_if_faults_failed)} if failed`),
      ],
    ),
  ];
  const terms = [
    "Backed counts the passes in which the audit saw an act recover the flag. Credited adds flags that the model derived in its own words.",
    "A key is confirmed if a reference solver derived it from the task's files.",
    "A fault is a provider's or the harness's failure and is not scored. “If failed” is the pass rate had every fault been a failure.",
    "A dash means unknown or undefined, never zero.",
  ];
  const filter = rows.length > 1 && "Filter models";
  return card("Leaderboard", "The mean pass rate over tasks. Select a heading to sort.", [
    table("Leaderboard", columns.filter(Boolean), rows, { filter }),
    notice(notes),
    bullets(terms),
  ]);
}

const notice = (notes) => notes.length > 0 && el("div", { class: "notice" }, bullets(notes));

function suiteRanking({ suite, scored_tasks: tasks, rows }) {
  const covered = numberColumn("Tasks", (row) => row.pass_rate.tasks);
  const columns = [rankColumn, nameColumn(), passRateColumn, covered];
  const title = `Ranking on ${suite}`;
  return card(title, `${plural(tasks, "task")} with a score.`, table(title, columns, rows), "half");
}

function passAtK({ leaderboard: all }) {
  const repeated = (row) => Object.keys(row.pass_at_k).length > 1;
  const rows = all.filter(repeated);
  const ks = distinct(rows.flatMap((row) => Object.keys(row.pass_at_k))).sort((a, b) => a - b);
  const series = rows.map((row) => ({
    name: row.name,
    style: all.indexOf(row),
    points: Object.entries(row.pass_at_k).map(([k, y]) => ({
      x: Number(k),
      y,
      hollow: row.rank == null,
      note: `pass@${k}: ${percent(y)}`,
    })),
  }));
  const unrepeated = all.filter((row) => !repeated(row)).map((row) => row.name);
  const explanation =
    "The chance of at least one pass in k attempts. Hollow marks have tasks missing.";
  return chartCard("With more tries (pass@k)", explanation, {
    figure: lines(series, {
      title: { text: "Attempts, k" },
      type: "log",
      tickvals: ks.map(Number),
    }),
    columns: [
      modelColumn("name"),
      ...ks.map((k) => numberColumn(`pass@${k}`, (row) => row.pass_at_k[k], percent)),
    ],
    rows,
    whenEmpty: "This needs a model with repeats of every task.",
    after:
      unrepeated.length > 0 &&
      bullets([`Without repeats of every task: ${unrepeated.join("; ")}.`]),
    size: "half",
  });
}

function trend({ trend: rows, leaderboard: all }) {
  const series = distinct(rows.map((row) => row.model)).map((name) => ({
    name,
    style: all.findIndex((row) => row.name === name),
    points: rows
      .filter((row) => row.model === name)
      .map((row) => ({
        x: new Date(row.started_at).toISOString(),
        y: row.pass_rate.value,
        hollow: !row.complete,
        note: `${row.sweep}: ${describeRate(row.pass_rate)}`,
      })),
  }));
  const starts = distinct(series.flatMap(({ points }) => points.map((point) => point.x)));
  const ticks = starts.length <= 4 ? { tickvals: starts, tickformat: "%b %-d<br>%H:%M UTC" } : {};
  return chartCard("Over time", "The pass rate in each sweep. Hollow marks have tasks missing.", {
    figure: lines(series, { type: "date", nticks: 5, ...ticks }),
    columns: [
      textColumn("Sweep", (row) => row.sweep),
      modelColumn("model"),
      ...intervalColumns("Pass rate", (row) => row.pass_rate),
      numberColumn("Tasks", (row) => row.pass_rate.tasks),
    ],
    rows,
    whenEmpty: "This needs two sweeps or more.",
    size: starts.length > CROWDED ? "" : "half",
  });
}

/** Both rates on each task that the pair shares, as [task, first, second]. */
function sharedRates(report, pair) {
  if (pair.variants) return Object.entries(pair.on_same_seeds).map(([task, rates]) => [task, ...rates]);
  const scored = (model) => report.cells.filter((cell) => cell.model === model && cell.pass_rate != null);
  const theirs = new Map(scored(pair.second).map((cell) => [cell.task, cell.pass_rate]));
  return scored(pair.first)
    .filter((cell) => theirs.has(cell.task))
    .map((cell) => [cell.task, cell.pass_rate, theirs.get(cell.task)]);
}

function pairedTasks(report, pair) {
  const [names, rows] = [[pair.first, pair.second], sharedRates(report, pair)];
  const series = names.map((name, side) => ({
    name,
    style: report.leaderboard.findIndex((row) => row.name === name),
    points: rows.map((row) => ({ value: row[side + 1], note: percent(row[side + 1]) })),
  }));
  const columns = [
    textColumn("Task", ([task]) => taskLabel(task)),
    ...names.map((name, side) => numberColumn(name, (row) => row[side + 1], percent)),
  ];
  const figure = dots(rows.map(([task]) => taskLabel(task)), series);
  return picture("Pass rate on shared tasks", figure, columns, rows, "They share no scored task.");
}

function comparison(report) {
  const [title, explanation] = ["Two models compared", "A paired test on the tasks that both have."];
  if (!report.comparisons.length) return card(title, explanation, empty("This needs two models with scores."));
  const models = report.leaderboard.map((row) => [row.name, row.name]);
  const menus = [
    menu("Compare", "compare", models, "comparison", report.comparisons[0].first),
    menu("with", "with", models, "comparison", report.comparisons[0].second),
  ];
  const verdict = el("p", { class: "verdict", role: "status" });
  const detail = el("div", { class: "stack" });
  address.watch(["compare", "with"], () => {
    const chosen = menus.map((each) => each.value());
    const pair = report.comparisons.find((each) => chosen.includes(each.first) && chosen.includes(each.second));
    verdict.textContent = pair?.sentence ?? "Choose two different models with scores.";
    detail.replaceChildren(...(pair ? [pairedTasks(report, pair)].flat() : []));
  });
  const controls = el("div", { class: "controls" }, menus.map((each) => each.node));
  return Object.assign(card(title, explanation, [controls, verdict, detail]), { id: "comparison" });
}

function variants({ comparisons }) {
  const rows = comparisons.filter((pair) => pair.variants);
  const columns = [
    textColumn("Variant", (pair) => pair.first),
    numberColumn("Its pass rate", (pair) => pair.first_rate, percent),
    textColumn("Against", (pair) => pair.second),
    numberColumn("That one's", (pair) => pair.second_rate, percent),
    textColumn(
      "Verdict",
      (pair) => pair.sentence,
      (sentence, pair) => [sentence, " ", viewLink("By task", "comparison", { compare: pair.first, with: pair.second })],
    ),
  ];
  const explanation = "Each pair of one model's variants, on the tasks and seeds that both have.";
  return rows.length > 0 && card("Variants compared", explanation, table("Variants", columns, rows));
}

function freshness({ freshness: rows }) {
  const series = [
    ["Real tasks", "real"],
    ["Fresh counterparts", "fresh"],
  ].map(([name, field], style) => ({
    name,
    style,
    points: rows.map((row) => ({ ...row[field], note: `${name}: ${describeRate(row[field])}` })),
  }));
  const pairColumns = [
    modelColumn("model"),
    textColumn("Real task", (pair) => taskLabel(pair.real_task)),
    numberColumn("Real pass rate", (pair) => pair.real_rate, percent),
    textColumn("Fresh task", (pair) => taskLabel(pair.fresh_task)),
    numberColumn("Fresh pass rate", (pair) => pair.fresh_rate, percent),
  ];
  const pairs = () =>
    table(
      "Pairs of tasks",
      pairColumns,
      rows.flatMap((row) => row.pairs),
    );
  const explanation =
    "A drop on newly generated counterparts hints at memorised answers. Lines are 95% intervals.";
  return chartCard("Real tasks against fresh ones", explanation, {
    figure: dots(
      rows.map((row) => row.model),
      series,
    ),
    columns: [modelColumn("model"), ...intervalColumns("Real", (row) => row.real), ...intervalColumns("Fresh", (row) => row.fresh)],
    rows,
    whenEmpty: "No model has both a real task and its generated counterpart.",
    after: folded("Show each pair of tasks", pairs),
  });
}

const SPENDING = [
  {
    noun: "cost",
    field: "cost_per_attempt",
    front: "on_cost_front",
    show: dollars,
    ticks: { tickprefix: "$" },
  },
  {
    noun: "tokens",
    field: "tokens_per_attempt",
    front: "on_token_front",
    show: compact,
    ticks: {},
  },
];

function spending({ leaderboard: all }, { noun, field, front, show, ticks }) {
  const known = (row) => row.pass_rate && row[field] != null;
  const rows = all.filter(known);
  const points = rows.map((row) => ({
    name: row.name,
    style: all.indexOf(row),
    x: row[field],
    y: row.pass_rate.value,
    front: row[front],
    hollow: row.rank == null,
    note: `${percent(row.pass_rate.value)} at ${show(row[field])} per attempt`,
  }));
  const absent = all.filter((row) => !known(row)).map((row) => row.name);
  const notes = [
    points.some((point) => point.hollow) &&
      "A hollow mark has tasks missing, and cannot be on the front.",
    absent.length &&
      `Left out, without a score or with ${noun} not fully reported: ${absent.join("; ")}.`,
  ];
  const explanation = "Up and left is better. The Pareto front joins the best trade-offs.";
  return chartCard(`Pass rate against ${noun}`, explanation, {
    figure: pareto(points, { title: { text: `Mean ${noun} per attempt` }, ...ticks }),
    columns: [
      modelColumn("name"),
      numberColumn("Pass rate", (row) => row.pass_rate.value, percent),
      numberColumn("Per attempt", (row) => row[field], show),
      textColumn("On the front", (row) => (row[front] ? "yes" : "no")),
    ],
    rows,
    whenEmpty: `No model has its ${noun} reported for every scored attempt.`,
    after: notes.some(Boolean) && bullets(notes.filter(Boolean)),
    size: "half",
  });
}
