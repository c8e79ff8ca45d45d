// The evidence behind the numbers, and the order of the page.

const REPORT = JSON.parse(document.getElementById("report-data").textContent);
const TITLES = new Map([...REPORT.tasks, ...REPORT.towers].map((task) => [task.name, task.title]));

/** A task goes by this one name all over the page. */
const taskLabel = (name) => (TITLES.get(name) && TITLES.get(name) !== name ? `${name} · ${TITLES.get(name)}` : name);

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
  const listing = (noun, rows, name) => {
    const keys = distinct(rows.flatMap((row) => Object.keys(row.conditions)));
    const columns = keys.map((key) => textColumn(key, (row) => row.conditions[key] ?? NONE));
    return folded(`${noun} conditions`, () =>
      table(`${noun} conditions`, [textColumn(noun, name), ...columns], rows),
    );
  };
  const explanation = "Attempts under different conditions are never pooled.";
  return card("Conditions", explanation, [
    listing("Model", [...report.leaderboard, ...report.towers.flatMap((tower) => tower.rows)], (row) => row.name),
    listing("Task", [...report.tasks, ...report.towers], (task) => taskLabel(task.name)),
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

/** The cards of each section. A report of towers alone has no pass rates to show. */
function cardsOf(report) {
  const rates = report.leaderboard.length > 0;
  const only = (cards) => (rates ? cards() : []);
  return {
    ranking: only(() => [leaderboard(report), report.suite_rankings.map(suiteRanking), passAtK(report), trend(report)]),
    towers: [!rates && notice(report.notes), report.towers.map((tower) => [towerCards(tower), towerBudgetCards(report, tower)])],
    difference: only(() => [comparison(report), variants(report), provenance(report), freshness(report)]),
    cost: only(() => [SPENDING.map((kind) => spending(report, kind)), budgetCards(report)]),
    failures: [
      only(() => [matrix(report), endings(report), byTask(report), signatures(report), funnel(report)]),
      faults(report),
    ],
    evidence: [attempts(report), changes(report), method(report), conditions(report), exclusions(report)],
  };
}

function render(report) {
  const days = distinct(
    [report.first_started_at, report.last_started_at].map((stamp) => moment(stamp).slice(0, 10)),
  );
  document.getElementById("scope").textContent = [
    plural(distinct(report.attempts.map((line) => line.model)).length, "model"),
    plural(TITLES.size, "task"),
    plural(report.attempts.length, "attempt"),
    days.join(" to "),
  ].join(" · ");
  for (const [id, cards] of Object.entries(cardsOf(report))) {
    const [section, link] = [document.getElementById(id), document.querySelector(`a[href="#${id}"]`)];
    section.append(el("div", { class: "cards" }, cards));
    section.hidden = link.hidden = !section.querySelector(".card");
    link.addEventListener("click", goTo(id, {})); // the plain link would drop the reader's choices
  }
  addCellDialog(report);
  addAttemptDialog(report);
  document.getElementById(address.get("at"))?.scrollIntoView();
}

render(REPORT);
