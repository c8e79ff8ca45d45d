// The evidence behind the numbers, and the order of the page.

const hasTranscripts = document.getElementById("attempt-data") !== null;
const moment = (stamp) => new Date(stamp).toISOString().slice(0, 16).replace("T", " ");
const unbroken = (text) => el("span", { class: "unbroken" }, text);
const attemptLink = (id) =>
  hasTranscripts
    ? el("button", { class: "link unbroken", click: () => openAttempt(id) }, id)
    : el("code", {}, unbroken(id));

function outcome(text, line) {
  return [text, !line.counted && small("not counted")];
}

const ATTEMPT_COLUMNS = [
  textColumn("Attempt", (line) => line.id, attemptLink),
  modelColumn("model"),
  textColumn("Task", (line) => line.task),
  textColumn(
    "Sweep",
    (line) => line.sweep,
    (sweep) => unbroken(sweep ?? NONE),
  ),
  textColumn("Outcome", (line) => `${words(line.outcome)}: ${words(line.cause)}`, outcome),
  numberColumn("Calls", (line) => line.calls),
  numberColumn("Tokens", (line) => line.tokens, compact),
  numberColumn("Cost", (line) => line.cost_usd, dollars),
];

function openCell(report, cell) {
  if (hasTranscripts && cell.attempt_ids.length === 1) return openAttempt(cell.attempt_ids[0]);
  const title = `${cell.model} on ${cell.task}`;
  const rows = report.attempts.filter(
    (line) => line.model === cell.model && line.task === cell.task,
  );
  const columns = ATTEMPT_COLUMNS.filter((column) => !["Model", "Task"].includes(column.title));
  const dialog = el(
    "dialog",
    { class: "picker", "aria-label": title, close: () => dialog.remove() },
    el("header", {}, el("h3", {}, title), el("button", { click: () => dialog.close() }, "Close")),
    table("Attempts of this cell", columns, rows),
  );
  document.body.append(dialog);
  dialog.showModal();
}

function method(report) {
  const options = Object.entries(report.filters).filter(([, values]) => values.length);
  const facts = [
    ...options.map(([option, values]) => `Filtered by ${option}: ${values.join(", ")}.`),
    report.suites.length > 0 && `Suites: ${report.suites.join(", ")}.`,
    `Computed by nxrev ${report.nxrev} with --select ${report.select}.`,
  ];
  const explanation = "The same run folders and options give the same table.";
  return card("Method", explanation, [
    bullets([...report.method, ...facts.filter(Boolean)]),
    report.sweeps.length > 0 &&
      folded(plural(report.sweeps.length, "sweep"), () => bullets(report.sweeps)),
  ]);
}

function conditions(report) {
  const listing = (noun, rows) => {
    const keys = distinct(rows.flatMap((row) => Object.keys(row.conditions)));
    const columns = keys.map((key) => textColumn(key, (row) => row.conditions[key] ?? NONE));
    return folded(`${noun} conditions`, () =>
      table(`${noun} conditions`, [textColumn(noun, (row) => row.name), ...columns], rows),
    );
  };
  const explanation = "Attempts under different conditions are never pooled.";
  return card("Conditions", explanation, [
    listing("Model", report.leaderboard),
    listing("Task", report.tasks),
  ]);
}

function exclusions(report) {
  const items = report.exclusions.map(({ reason, count: number, attempts }) => {
    const summary = `${plural(number, "attempt")}: ${reason}`;
    const columns = [
      textColumn(
        "Attempt",
        (id) => id,
        (id) => el("code", {}, id),
      ),
    ];
    return attempts.length
      ? folded(summary, () => table(summary, columns, attempts))
      : el("p", { class: "muted" }, summary);
  });
  return card(
    "Exclusions",
    "What is in the run folder but not in these numbers.",
    items.length ? items : empty("Nothing was left out."),
  );
}

function attempts(report) {
  const explanation = hasTranscripts
    ? "Select an id to read its transcript."
    : "This version has no transcripts, since they give away solutions.";
  return card(
    "Attempts",
    explanation,
    table("Attempts", ATTEMPT_COLUMNS, report.attempts, { filter: "Filter attempts" }),
  );
}

function render(report) {
  const days = distinct(
    [report.first_started_at, report.last_started_at].map((stamp) => moment(stamp).slice(0, 10)),
  );
  document.getElementById("scope").textContent = [
    plural(report.leaderboard.length, "model"),
    plural(report.tasks.length, "task"),
    plural(report.attempts.length, "attempt"),
    days.join(" to "),
  ].join(" · ");
  const sections = {
    ranking: [leaderboard(report), passAtK(report), trend(report)],
    difference: [comparison(report), provenance(report), freshness(report)],
    cost: SPENDING.map((kind) => spending(report, kind)),
    failures: [
      matrix(report, (cell) => openCell(report, cell)),
      endings(report),
      byTask(report),
      signatures(report),
      funnel(report),
      faults(report),
    ],
    evidence: [method(report), conditions(report), exclusions(report), attempts(report)],
  };
  for (const [id, cards] of Object.entries(sections)) {
    document.getElementById(id).append(el("div", { class: "cards" }, cards));
  }
}

render(JSON.parse(document.getElementById("report-data").textContent));
