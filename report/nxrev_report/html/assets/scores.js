// The first three questions: which model is better, is the difference real, and what did it cost.

const interval = (rate) => `${percent(rate.low)} to ${percent(rate.high)}`;
const describeRate = (rate) => `${percent(rate.value)} (${interval(rate)})`;
const modelColumn = (field) => textColumn("Model", (row) => row[field]);

/** A chart with its numbers beneath it, or one sentence on why there is nothing to draw. */
function picture(label, figure, columns, rows, whenEmpty) {
  if (!rows.length) return empty(whenEmpty);
  return [plot(label, figure), folded("Show the numbers", () => table(label, columns, rows))];
}

function chartCard(title, explanation, { figure, columns, rows, whenEmpty, size, after }) {
  const content = picture(title, figure, columns, rows, whenEmpty);
  return card(title, explanation, [content, rows.length > 0 && after], size);
}

function score(rate) {
  if (!rate) return NONE;
  const at = (share) => `${100 * share}%`;
  const range = el(
    "span",
    { class: "range", "aria-hidden": true },
    el("i", { style: `left: ${at(rate.low)}; right: ${at(1 - rate.high)}` }),
    el("b", { style: `left: ${at(rate.value)}` }),
  );
  const number = el("span", {}, el("strong", {}, percent(rate.value)), small(interval(rate)));
  return el("span", { class: "score" }, number, range);
}

function verifiedColumn(title, field) {
  const show = (_, { [field]: rate }) =>
    rate && rate.value == null
      ? ["unaudited", small(`${percent(rate.at_least)} to ${percent(rate.at_most)}`)]
      : percent(rate?.value);
  return numberColumn(title, (row) => row[field]?.value, show);
}

function marks(row) {
  return [
    row.missing_tasks.length > 0 &&
      badge(`${plural(row.missing_tasks.length, "task")} missing`, "warn"),
    row.unverified_key_attempts > 0 && badge("unverified keys", "warn"),
  ];
}

function leaderboard(report) {
  const rank = (value, row) => (value == null ? NONE : `${row.tied ? "=" : ""}${value}`);
  const columns = [
    { ...numberColumn("Rank", (row) => row.rank, rank), lowFirst: true },
    textColumn(
      "Model",
      (row) => row.name,
      (name, row) => [el("strong", {}, named(name)), marks(row)],
    ),
    numberColumn(
      "Pass rate, 95% interval",
      (row) => row.pass_rate?.value,
      (_, row) => score(row.pass_rate),
    ),
    verifiedColumn("Verified", "verified"),
    verifiedColumn("Strictly verified", "verified_strict"),
    numberColumn("Tokens per solve", (row) => row.tokens_per_solve, compact),
    numberColumn("Cost per solve", (row) => row.cost_per_solve, dollars),
    numberColumn("Malformed calls", (row) => row.malformed_calls),
    numberColumn(
      "Tasks covered",
      (row) => row.pass_rate?.tasks ?? 0,
      (tasks, row) => [
        `${tasks} of ${report.scored_tasks}`,
        small(plural(row.attempts, "attempt")),
      ],
    ),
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
    "Verified counts the passes in which the audit saw the flag recovered or derived. Strictly verified leaves out derivations.",
    "A fault is a provider's or the harness's failure and is not scored. “If failed” is the pass rate had every fault been a failure.",
    "A dash means unknown or undefined, never zero.",
  ];
  const filter = report.leaderboard.length > 1 && "Filter models";
  return card("Leaderboard", "The mean pass rate over tasks. Select a heading to sort.", [
    table("Leaderboard", columns, report.leaderboard, { filter }),
    report.notes.length > 0 && el("div", { class: "notice" }, bullets(report.notes)),
    bullets(terms),
  ]);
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
      numberColumn(
        "Pass rate",
        (row) => row.pass_rate.value,
        (_, row) => describeRate(row.pass_rate),
      ),
      numberColumn("Tasks", (row) => row.pass_rate.tasks),
    ],
    rows,
    whenEmpty: "This needs two sweeps or more.",
    size: starts.length > CROWDED ? "" : "half",
  });
}

function pairedTasks(report, pair) {
  const ratesOf = (model) =>
    new Map(
      report.cells
        .filter((cell) => cell.model === model)
        .map((cell) => [cell.task, cell.pass_rate]),
    );
  const rates = pair.map(ratesOf);
  const tasks = report.tasks
    .map((task) => task.name)
    .filter((task) => rates.every((of) => of.get(task) != null));
  const series = pair.map((name, side) => ({
    name,
    style: report.leaderboard.findIndex((row) => row.name === name),
    points: tasks
      .map((task) => rates[side].get(task))
      .map((value) => ({ value, note: percent(value) })),
  }));
  const columns = [
    textColumn("Task", (task) => task),
    ...pair.map((name, side) => numberColumn(name, (task) => rates[side].get(task), percent)),
  ];
  return picture(
    "Pass rate on shared tasks",
    dots(tasks, series),
    columns,
    tasks,
    "They share no scored task.",
  );
}

function comparison(report) {
  const [title, explanation] = [
    "Two models compared",
    "A paired test on the tasks that both have.",
  ];
  const models = report.leaderboard.map((row) => row.name);
  if (!report.comparisons.length)
    return card(title, explanation, empty("This needs two models with scores."));
  const chosen = [report.comparisons[0].first, report.comparisons[0].second];
  const verdict = el("p", { class: "verdict", role: "status" });
  const detail = el("div", { class: "stack" });
  function update() {
    const found = report.comparisons.find(
      (each) => chosen.includes(each.first) && chosen.includes(each.second),
    );
    verdict.textContent = found?.sentence ?? "Choose two different models with scores.";
    detail.replaceChildren(...(found ? [pairedTasks(report, [...chosen])].flat() : []));
  }
  const menus = ["Compare", "with"].map((label, side) =>
    menu(label, models, models.indexOf(chosen[side]), (index) => {
      chosen[side] = models[index];
      update();
    }),
  );
  update();
  return card(title, explanation, [el("div", { class: "controls" }, menus), verdict, detail]);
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
  const meanColumn = (title, field) =>
    numberColumn(
      title,
      (row) => row[field].value,
      (_, row) => describeRate(row[field]),
    );
  const pairColumns = [
    modelColumn("model"),
    textColumn("Real task", (pair) => pair.real_task),
    numberColumn("Real pass rate", (pair) => pair.real_rate, percent),
    textColumn("Fresh task", (pair) => pair.fresh_task),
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
    columns: [modelColumn("model"), meanColumn("Real", "real"), meanColumn("Fresh", "fresh")],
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
