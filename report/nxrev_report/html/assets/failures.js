// The fourth question: where the models fail.

const byCount = (tally) => Object.entries(tally).sort((a, b) => b[1] - a[1]);
const describeTally = (tally) =>
  byCount(tally)
    .map(([key, n]) => `${words(key)} ${count(n)}`)
    .join(", ");
const taskMarks = (task) => [
  task.private && badge("private"),
  task.may_run.length > 0 && badge(`may run ${task.may_run.join(", ")}`, "warn"),
  task.unverified_key && badge("unconfirmed key", "warn"),
  task.passed_closed_book_by.length > 0 && badge("passed closed-book", "warn"),
];
const taskColumn = textColumn(
  "Task",
  (task) => taskLabel(task.name),
  (name, task) => [named(name), taskMarks(task)],
);

const faultCauses = ({ attempts }) =>
  new Set(attempts.filter((line) => line.outcome === "fault").map((line) => line.cause));
const nameCause = (cause, faulty) => `${faulty.has(cause) ? "fault: " : ""}${words(cause)}`;

function cellButton(cell, faulty) {
  const [kind, sign] =
    cell.pass_rate == null
      ? ["fault", "!"]
      : cell.passes === cell.attempts
        ? ["pass", "✓"]
        : cell.passes
          ? ["mixed", "◐"]
          : ["fail", "✗"];
  const [commonest, ...others] = byCount(cell.causes)
    .filter(([cause]) => cause !== "accepted" && !faulty.has(cause));
  const times = commonest && cell.attempt_ids.length > 1 ? ` ×${commonest[1]}` : "";
  const style = `--share: ${100 * cell.pass_rate}%`;
  const passed = `${cell.passes} of ${cell.attempts} passed`;
  const label = `${cell.model} on ${taskLabel(cell.task)}: ${passed}; ${describeTally(cell.causes)}`;
  return el(
    "button",
    { class: `cell ${kind}`, style, "aria-label": label, title: label, click: () => openCell(cell) },
    `${sign} ${cell.attempts ? `${cell.passes}/${cell.attempts}` : "no score"}`,
    commonest && small([words(commonest[0]), times, others.length ? ", …" : ""]),
    cell.faults > 0 && small(`! ${plural(cell.faults, "fault")}`),
    cell.awaiting_rescore > 0 && small(`${count(cell.awaiting_rescore)} to re-score`),
  );
}

/** Arrow keys move between cells, and the whole matrix is one stop for Tab. */
function addArrowKeys(body) {
  const steps = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
  const buttons = [...body.querySelectorAll("button")];
  const enterAt = (stop) =>
    buttons.forEach((button) => (button.tabIndex = button === stop ? 0 : -1));
  enterAt(buttons[0]);
  body.addEventListener("focusin", ({ target }) => {
    enterAt(target);
    // The browser does not know that the fixed column covers part of what scrolls.
    const fixed = target.closest("tr").cells[0];
    body.closest(".scroll").style.scrollPaddingInline = `${fixed.offsetWidth + 8}px 8px`;
    if (target.matches(":focus-visible")) target.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
  body.addEventListener("keydown", (event) => {
    if (!steps[event.key]) return;
    event.preventDefault();
    const [down, right] = steps[event.key];
    let cell = event.target.closest("td");
    do cell = body.rows[cell.parentNode.sectionRowIndex + down]?.cells[cell.cellIndex + right];
    while (cell && !cell.querySelector("button"));
    cell?.querySelector("button").focus();
  });
}

function matrix(report) {
  const key = (model, task) => JSON.stringify([model, task]);
  const cells = new Map(report.cells.map((cell) => [key(cell.model, cell.task), cell]));
  const models = report.leaderboard.map((row) => row.name);
  const faulty = faultCauses(report);
  const heads = ["Task", ...models].map((name) => el("th", { scope: "col" }, named(name)));
  const rows = report.tasks.map((task) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, named(taskLabel(task.name)), taskMarks(task)),
      models
        .map((model) => cells.get(key(model, task.name)))
        .map((cell) => el("td", {}, cell ? cellButton(cell, faulty) : "not run")),
    ),
  );
  const body = el("tbody", {}, rows);
  addArrowKeys(body);
  const title = "Every model on every task";
  return card(
    title,
    "Passes out of scored attempts (✓ all, ◐ some, ✗ none), with the commonest other ending and all faults. Select a cell to open it; arrow keys move.",
    scroller(title, el("table", { class: "matrix" }, el("thead", {}, el("tr", {}, heads)), body)),
  );
}

function byTask({ tasks }) {
  const rows = tasks
    .filter((task) => task.pass_rate != null)
    .sort((a, b) => a.pass_rate - b.pass_rate);
  const points = rows.map((task) => ({ value: task.pass_rate, note: percent(task.pass_rate) }));
  return chartCard(
    "Pass rate by task",
    "Hardest first. Each model that tried a task weighs the same.",
    {
      figure: bars(
        rows.map((task) => taskLabel(task.name)),
        points,
      ),
      columns: [
        taskColumn,
        numberColumn("Pass rate", (task) => task.pass_rate, percent),
        numberColumn("Models", (task) => task.models),
        numberColumn("Attempts", (task) => task.attempts),
      ],
      rows,
      whenEmpty: "No attempt was scored.",
      size: "half",
    },
  );
}

/** The parts of a `chartCard` for each model's tally in `field`. `first` leads the bars. */
function tallies(leaderboard, field, first, name) {
  const rows = leaderboard.filter((row) => sum(Object.values(row[field])) > 0);
  const total = (key) => sum(rows.map((row) => row[field][key] ?? 0));
  const keys = distinct(rows.flatMap((row) => Object.keys(row[field])))
    .filter(total)
    .sort((a, b) => (b === first) - (a === first) || total(b) - total(a));
  const series = keys.map((key) => ({
    name: name(key),
    values: rows.map((row) => row[field][key] ?? 0),
  }));
  return {
    figure: stackedBars(
      rows.map((row) => row.name),
      series,
    ),
    columns: [
      modelColumn("name"),
      ...keys.map((key) => numberColumn(name(key), (row) => row[field][key] ?? 0)),
    ],
    rows,
  };
}

function endings(report) {
  const faulty = faultCauses(report);
  const parts = tallies(report.leaderboard, "causes", "accepted", (cause) =>
    nameCause(cause, faulty),
  );
  return chartCard(
    "Why attempts ended",
    "Shares of each model's attempts, faults included.",
    parts,
  );
}

const PROVENANCE_TERMS = [
  "Genuine: the flag first appeared in the output of a solver, a decoder or the like.",
  "Undemonstrated: it first appeared in the output of a tool that only reads.",
  "Agent reasoning: it first appeared in the model's own text or the prompt, so it may be derived or recalled.",
  "Looked up: it came from outside the task.",
  "Unaudited: nxrev audit has not read the attempt.",
];

const ONLY_NOT_BACKED = { model: null, task: null, ending: null, provenance: "not-backed" };

const provenance = (report) =>
  chartCard(
    "Where the flags came from",
    "Shares of each model's passes, by the audit's reading of the transcript.",
    {
      ...tallies(report.leaderboard, "provenance", "genuine", words),
      whenEmpty: "No attempt passed.",
      after: [
        folded("What the labels mean", () => bullets(PROVENANCE_TERMS)),
        report.attempts.some((line) => line.backed === false) &&
          el("p", {}, viewLink("List the passes that the audit did not back", "attempts", ONLY_NOT_BACKED)),
      ],
    },
  );

function funnel(report) {
  const [title, explanation] = [
    "How far attempts got",
    "The share of audited attempts that reached each checkpoint of a task.",
  ];
  const tasks = report.tasks.filter((task) => task.funnel.some((stage) => stage.of));
  if (!tasks.length)
    return card(
      title,
      explanation,
      empty("No audited attempt is on a task with checkpoints."),
      "half",
    );
  const detail = el("div", { class: "stack" });
  const columns = [
    textColumn("Checkpoint", (stage) => stage.name),
    numberColumn("Reached", (stage) => stage.reached),
    numberColumn("Of", (stage) => stage.of),
  ];
  const choices = tasks.map((task) => [task.name, taskLabel(task.name)]);
  const choice = menu("Checkpoints of", "checkpoints", choices, "checkpoints");
  function update() {
    const stages = tasks.find((task) => task.name === choice.value()).funnel;
    const points = stages.map(({ reached, of }) => ({
      value: of ? reached / of : null,
      note: `${reached} of ${of}`,
    }));
    detail.replaceChildren(
      ...picture(
        title,
        bars(
          stages.map((stage) => stage.name),
          points,
        ),
        columns,
        stages,
      ),
    );
  }
  address.watch(["checkpoints"], update);
  const content = [el("div", { class: "controls" }, choice.node), detail];
  return Object.assign(card(title, explanation, content, "half"), { id: "checkpoints" });
}

function signatures({ tasks }) {
  const title = "Challenge signatures";
  const rows = tasks.filter((task) => task.signature);
  const columns = [
    taskColumn,
    numberColumn("Passes", (task) => task.passes),
    textColumn("Credited", (task) => task.signature),
    textColumn("Backed", (task) => task.signature_strict),
  ];
  const content = rows.length ? table(title, columns, rows) : empty("No attempt passed.");
  return card(
    title,
    "Whether the evidence supports all, some or none of a task's passes.",
    content,
    "half",
  );
}

function faults({ faults_by_provider: rows }) {
  const most = Math.max(...rows.map((row) => row.faults));
  const points = rows.map((row) => ({ value: row.faults, note: count(row.faults) }));
  return chartCard(
    "Faults by provider",
    "Attempts that could not be scored, by the provider that failed.",
    {
      figure: bars(
        rows.map((row) => row.provider),
        points,
        most,
      ),
      columns: [
        textColumn("Provider", (row) => row.provider),
        numberColumn("Faults", (row) => row.faults),
        textColumn("Causes", (row) => describeTally(row.causes)),
      ],
      rows,
      whenEmpty: "There were no faults.",
      size: "half",
    },
  );
}
