// The list of attempts, and what was changed after they ended.

const hasTranscripts = document.getElementById("attempt-data") !== null;
const moment = (stamp) => new Date(stamp).toISOString().slice(0, 16).replace("T", " ");
const unbroken = (text) => el("span", { class: "unbroken" }, text);
const opener = (id, classes, content) =>
  hasTranscripts
    ? el("button", { class: classes, click: () => address.visit({ attempt: id }) }, content)
    : content;

const ending = (outcome, cause) => `${words(outcome)}: ${words(cause)}`;
const wasRescored = ({ rescored, outcome, cause }) =>
  rescored && (rescored.original_outcome !== outcome || rescored.original_cause !== cause);
const wasReviewed = (line) => line.decided_by && line.decided_by !== "rules";
const provenanceOf = (line) => (line.outcome === "pass" ? (line.provenance ?? "unaudited") : null);

const attemptColumn = textColumn(
  "Attempt",
  (line) => line.id,
  (id) => opener(id, "link", el("code", {}, unbroken(id))),
);
const outcomeColumn = textColumn(
  "Outcome",
  (line) => ending(line.outcome, line.cause),
  (text, line) => [
    opener(line.id, "open", text),
    line.floors && small(`${line.floors.opened} of ${line.floors.of} floors`),
    wasRescored(line) && small("re-scored"),
    !line.counted && small("not counted"),
  ],
);
const attemptsTaskColumn = textColumn("Task", (line) => taskLabel(line.task));
const ATTEMPT_DETAILS = [
  outcomeColumn,
  numberColumn("Cost", (line) => line.cost_usd, dollars),
  textColumn("Provenance", provenanceOf, (name, line) => [
    name ? words(name) : NONE,
    line.backed === false && small("not backed"),
    wasReviewed(line) && small("by review"),
  ]),
  attemptColumn,
  textColumn(
    "Sweep",
    (line) => line.sweep,
    (sweep) => unbroken(sweep ?? NONE),
  ),
  numberColumn("Calls", (line) => line.calls),
  numberColumn("Tokens", (line) => line.tokens, compact),
];

/** Each filter gives an attempt's tags, as [value, text]. A menu offers those that occur. */
const ATTEMPT_FILTERS = {
  Model: (line) => [[line.model, line.model]],
  Task: (line) => [[line.task, taskLabel(line.task)]],
  Ending: (line) => [
    [line.outcome, words(line.outcome)],
    [`${line.outcome}.${line.cause}`, ending(line.outcome, line.cause)],
  ],
  Provenance: (line) => [
    ...(line.backed === false ? [["not-backed", "any pass that is not backed"]] : []),
    ...(provenanceOf(line) ? [[provenanceOf(line), words(provenanceOf(line))]] : []),
  ],
};

function attempts({ attempts: all }) {
  const filters = Object.entries(ATTEMPT_FILTERS).map(([label, tags]) => {
    const choices = [...new Map(all.flatMap(tags))].sort((a, b) => collator.compare(a[1], b[1]));
    const name = label.toLowerCase();
    return { name, tags, ...menu(label, name, [["", "all"], ...choices], "attempts") };
  });
  const list = el("div");
  const columns = [modelColumn("model"), attemptsTaskColumn, ...ATTEMPT_DETAILS];
  address.watch(
    filters.map((filter) => filter.name),
    () => {
      const chosen = filters.map(({ tags, value }) => [tags, value()]).filter(([, value]) => value);
      const rows = all.filter((line) =>
        chosen.every(([tags, value]) => tags(line).some(([each]) => each === value)),
      );
      list.replaceChildren(table("Attempts", columns, rows, { filter: "Search" }));
    },
  );
  const explanation = hasTranscripts
    ? "Select an outcome or an id to read the transcript."
    : "This version has no transcripts, since they give away solutions.";
  const menus = el("div", { class: "controls" }, filters.map((filter) => filter.node));
  return Object.assign(card("Attempts", explanation, [menus, list]), { id: "attempts" });
}

function openCell(cell) {
  if (hasTranscripts && cell.attempt_ids.length === 1) address.visit({ attempt: cell.attempt_ids[0] });
  else address.visit({ row: cell.model, column: cell.task });
}

function addCellDialog(report) {
  dialogFor(["row", "column"], { class: "picker" }, (dialog, model, task) => {
    const rows = report.attempts.filter((line) => line.model === model && line.task === task);
    dialog.ariaLabel = `${model} on ${taskLabel(task)}`;
    const close = el("button", { click: () => dialog.close() }, "Close");
    dialog.replaceChildren(
      el("header", {}, el("h3", {}, dialog.ariaLabel), close),
      table("Attempts of this cell", ATTEMPT_DETAILS, rows),
    );
    close.focus();
  });
}

/** What happened to an attempt after its end, as {line, change, by}. */
function changesTo(line) {
  const { rescored } = line;
  return [
    wasRescored(line) && {
      change: `Outcome from ${ending(rescored.original_outcome, rescored.original_cause)} to ${ending(line.outcome, line.cause)}`,
      by: `nxrev rescore${rescored.by_task ? " --task" : ""}, ${moment(rescored.at)} UTC`,
    },
    wasReviewed(line) && {
      change:
        line.provenance === line.provenance_by_rules
          ? `Provenance kept as ${words(line.provenance)}`
          : `Provenance from ${words(line.provenance_by_rules)} to ${words(line.provenance)}`,
      by: `a ${line.decided_by}, in nxrev review`,
    },
  ]
    .filter(Boolean)
    .map((each) => ({ ...each, line }));
}

function changes({ attempts: all }) {
  const rows = all.flatMap(changesTo);
  const ofLine = (column) => ({ ...column, value: (row) => column.value(row.line) });
  const columns = [
    ...[modelColumn("model"), attemptsTaskColumn].map(ofLine),
    textColumn("Change", (row) => row.change),
    textColumn("Decided by", (row) => row.by),
    ofLine(attemptColumn),
  ];
  const unchanged = all.filter((line) => line.rescored && !wasRescored(line)).length;
  return card(
    "Changed afterwards",
    "Elsewhere, the grader decided the outcome during the attempt, and the audit's rules the provenance.",
    [
      rows.length ? table("Changes", columns, rows) : empty("No re-score or review changed anything."),
      unchanged > 0 && bullets([`Re-scored with the same outcome: ${plural(unchanged, "attempt")}.`]),
    ],
  );
}
