// The towers: how many floors each model opened.

const floorCount = format({ minimumFractionDigits: 1, maximumFractionDigits: 2 });

function towerBoard(tower) {
  const floors = (_, row) => score(row.floors, floorCount, tower.height);
  const columns = [
    rankColumn,
    nameColumn((row) => missingMarks(row.missing_seeds, "seed", row)),
    numberColumn("Mean floors, 95% interval", (row) => row.floors?.value, floors),
    numberColumn("Cost per attempt", (row) => row.cost_per_attempt, dollars),
    refusalsColumn((row) => floorCount(row.floors_without_refusals?.value)),
    numberColumn("Reached the top", (row) => row.passes),
    coverageColumn("Seeds covered", (row) => [row.floors?.seeds ?? 0, row.missing_seeds]),
    numberColumn("Total tokens", (row) => row.total_tokens, compact),
    numberColumn("Faults", (row) => row.faults),
  ];
  const seeds = distinct(tower.rows.flatMap((row) => Object.keys(row.by_seed))).sort(collator.compare);
  const bySeed = [
    textColumn("Tower", (seed) => seed),
    ...tower.rows.map((row) => numberColumn(row.name, (seed) => row.by_seed[seed], floorCount)),
  ];
  const sentences = tower.comparisons.map((pair) => pair.sentence);
  return card(
    taskLabel(tower.name),
    `The highest of ${tower.height} floors opened, as a mean over the same seeds. Towers are in no pass rate.`,
    [
      table("Floors", columns, tower.rows),
      folded("Show each seed", () => table("Floors by seed", bySeed, seeds)),
      sentences.length > 0 && folded("Are the differences real?", () => bullets(sentences)),
    ],
  );
}

/** A line for each row, through the list in `field`. The list's first entry stands at `start`. */
function towerCurve(tower, { title, explanation, field, start, step, show, y }) {
  const rows = tower.rows.filter((row) => row[field].length);
  const longest = Math.max(0, ...rows.map((row) => row[field].length));
  const steps = Array.from({ length: longest }, (_, index) => start + index);
  const at = (row, x) => row[field][x - start] ?? row[field].at(-1);
  const series = rows.map((row) => ({
    name: row.name,
    style: tower.rows.indexOf(row),
    points: steps.map((x) => ({ x, y: at(row, x), note: `${step} ${x}: ${show(at(row, x))}` })),
  }));
  const x = { title: { text: step }, dtick: Math.ceil(longest / 10) };
  return chartCard(title, explanation, {
    figure: lines(series, x, y),
    columns: [numberColumn(step, (x) => x), ...rows.map((row) => numberColumn(row.name, (x) => at(row, x), show))],
    rows: steps,
    whenEmpty: "No attempt was scored.",
    size: "half",
  });
}

const towerCards = (tower) => [
  towerBoard(tower),
  towerCurve(tower, {
    title: "Floors against calls",
    explanation: "The mean floor reached with that many calls. The model was told its full budget.",
    field: "floors_by_calls",
    start: 0,
    step: "Calls",
    show: floorCount,
    y: { rangemode: "tozero", title: { text: "Mean floors" } },
  }),
  towerCurve(tower, {
    title: "Attempts that opened each floor",
    explanation: "Each seed weighs the same.",
    field: "share_by_floor",
    start: 1,
    step: "Floor",
    show: percent,
  }),
];
