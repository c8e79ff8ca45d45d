// The dialog of one attempt. Data only ever becomes text nodes.

function addAttemptDialog(report) {
  const FOLD_LINES = 12;
  const FOLD_CHARACTERS = 1200;
  const MASKS = /(\[(?:FLAG|ENCODED FLAG|CANDIDATE)\])/;
  const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : null);
  const node = (tag, classes, ...children) =>
    el(tag, { class: classes || null }, children.flat(Infinity).filter(Boolean));
  let bundle, dialog;

  function button(classes, text, onclick) {
    return Object.assign(node("button", classes, text), { type: "button", onclick });
  }

  const tag = (text, kind = "") => node("span", `attempt-tag ${kind}`, text);
  const note = (text) => node("p", "attempt-note", text);
  const section = (title, ...content) => node("section", "", node("h3", "", title), ...content);
  const list = (items) => node("ul", "", items.map((item) => node("li", "", item)));
  const pairs = (classes, object) =>
    node("dl", classes, Object.entries(object).map(([name, value]) =>
      node("div", "", node("dt", "", words(name)), node("dd", "", value))));
  const marked = (text) =>
    text.split(MASKS).map((part, index) => (index % 2 ? node("mark", "", part) : part));

  function withFlagLine(lines, index, classes) {
    const line = Object.assign(node("span", "flag-line", marked(lines[index])), { tabIndex: -1 });
    const before = lines.slice(0, index).map((each) => `${each}\n`).join("");
    return node("pre", classes, marked(before), line, marked(lines.slice(index + 1).join("\n")));
  }

  // The rest of a long text enters the page only when it is asked for, or shows the flag first.
  function longText(entry, field, classes) {
    const text = entry[field];
    const lines = text.trimEnd().split("\n");
    if (entry.flag_line?.field === field) return withFlagLine(lines, entry.flag_line.index, classes);
    const start = lines.slice(0, FOLD_LINES).join("\n").slice(0, FOLD_CHARACTERS).trimEnd();
    const short = text.trimEnd().length - start.length < 120;
    const block = node("pre", classes, marked(short ? text.trimEnd() : `${start} …`));
    if (short) return block;
    const size = lines.length > FOLD_LINES ? `${lines.length} lines` : `${text.length} characters`;
    const toggle = button("attempt-link", `Show all ${size}`, () => {
      const open = toggle.ariaExpanded !== "true";
      toggle.ariaExpanded = String(open);
      toggle.textContent = open ? "Show less" : `Show all ${size}`;
      block.replaceChildren(...marked(open ? text : `${start} …`));
      if (!open) toggle.scrollIntoView({ block: "nearest" });
    });
    toggle.ariaExpanded = "false";
    return node("div", "", block, toggle);
  }

  const markTag = (mark) =>
    tag(`${mark.kind === "pivot" ? "◆" : "✓"} ${mark.text}`, mark.kind);

  function jump(step) {
    return button("attempt-link", step ? `step ${step}` : "prompt", () => {
      const item = dialog.querySelector(`[data-step="${Number(step)}"]`);
      if (item) reveal(item.querySelector(".flag-line") ?? item);
    });
  }

  function reveal(target) {
    target.closest("details")?.setAttribute("open", "");
    const flag = target.matches(".flag-line") && (target.querySelector("mark") ?? target);
    (flag || target).scrollIntoView({ block: flag ? "center" : "start" });
    target.focus({ preventScroll: true });
  }

  const heading = (title, ...rest) => node("div", "attempt-line", node("h4", "", title), ...rest);

  const ENTRIES = {
    message: (entry, marks) =>
      entry.role === "system"
        ? [node("details", "", node("summary", "", "System prompt"), longText(entry, "text", "prose"))]
        : [heading("Told to the model", marks), longText(entry, "text", "prose")],
    uncounted: (entry) => [
      heading(entry.failed ? "Failed model call" : "Unfinished model call",
        tag(words(entry.end), entry.failed ? "fail" : ""), tag("not counted")),
      entry.text && longText(entry, "text", "prose"),
    ],
    silent: (entry) => [heading(`Call ${entry.call}: an empty reply`, entry.text && tag(entry.text))],
    step: (entry, marks) => [
      heading(`Step ${entry.step}`, node("span", "attempt-note", `call ${entry.call}`),
        entry.phase && tag(words(entry.phase), "phase"), entry.technique && tag(words(entry.technique)),
        entry.problem && tag(entry.problem, "fail"), marks),
      entry.text && longText(entry, "text", "prose"),
      entry.tool && node("code", "attempt-tool", entry.tool),
      entry.action && longText(entry, "action", "action"),
      entry.tool && (entry.output
        ? longText(entry, "output", "output")
        : note(entry.output === null ? "The attempt ended before the tool did." : "No output.")),
    ],
  };

  function transcript(view) {
    const opening = view.entries.find((entry) => entry.kind === "message" && entry.role !== "system");
    return node("ol", "attempt-entries", view.entries.map((entry) => {
      const step = entry === opening ? 0 : entry.step;
      const marks = view.marks.filter((mark) => mark.step === step);
      const item = node("li", entry.kind, ENTRIES[entry.kind](entry, marks.map(markTag)));
      item.classList.toggle("marked", marks.length > 0);
      item.classList.toggle("failed", Boolean(entry.failed || entry.problem));
      if (step !== undefined) Object.assign(item, { tabIndex: -1 }).dataset.step = step;
      return item;
    }));
  }

  function findings(view) {
    const reached = view.marks.filter((mark) => mark.step !== null).sort((a, b) => a.step - b.step);
    const missed = view.marks.filter((mark) => mark.step === null);
    return [
      view.entries.some((entry) => entry.flag_line) && node("p", "",
        button("", "Go to where the flag first shows", () => reveal(dialog.querySelector(".flag-line")))),
      view.message && section("What the server or the harness said", longText(view, "message", "prose")),
      view.submissions.length > 0 && section("Submissions", list(view.submissions.map(([answer, verdict]) =>
        [tag(verdict, verdict === "accepted" ? "pass" : "fail"), " ", node("code", "", marked(answer))]))),
      view.evidence.length > 0 && section("Evidence for the provenance",
        list(view.evidence.map(([step, says]) => [jump(step), " ", ...marked(says)]))),
      view.marks.length > 0 && section("Pivots and checkpoints", list([
        ...reached.map((mark) => [jump(mark.step), " ", markTag(mark)]),
        ...missed.map((mark) => tag(`${mark.undecided ? "undecided" : "not reached"}: ${mark.text}`)),
      ])),
    ];
  }

  function frame(title, subtitle, ...content) {
    const name = Object.assign(node("h2", "", title), { id: "attempt-title" });
    const body = Object.assign(node("div", "attempt-body", ...content), { tabIndex: 0 });
    body.setAttribute("role", "region");
    body.ariaLabel = "Attempt details";
    dialog.replaceChildren(
      node("header", "", node("div", "", name, note(subtitle)), button("", "Close", () => dialog.close())),
      body,
    );
    body.focus();
  }

  function show(view) {
    if (view.id !== address.get("attempt")) return; // the reader has moved on while its file loaded
    const line = report.attempts.find((each) => each.id === view.id);
    const origin = line.origin ? `, flag ${line.origin}` : "";
    const changed = changesTo(line).map(({ change, by }) => `${change}, by ${by}.`);
    frame(`${line.model} on ${taskLabel(line.task)}`, `Attempt ${view.id}`,
      node("div", "attempt-line",
        tag(ending(line.outcome, line.cause), line.outcome),
        line.floors && tag(`${line.floors.opened} of ${line.floors.of} floors`, "phase"),
        tag(line.provenance ? `provenance: ${words(line.provenance)}${origin}` : "not audited"),
        line.backed === false && tag("not backed", "pivot"),
        view.scripted && tag("scripted model", "pivot")),
      node("p", "attempt-why", view.why),
      pairs("attempt-facts", view.facts),
      changed.length > 0 && section("Changed afterwards", list(changed)),
      node("details", "", node("summary", "", "Conditions"), pairs("attempt-facts", view.conditions)),
      view.withheld ? note(view.withheld) : [
        ...findings(view),
        section("Transcript", view.masked && note("Flags and submissions are masked."), transcript(view)),
      ]);
  }

  function open(element, id) {
    dialog = element;
    bundle ??= JSON.parse(document.getElementById("attempt-data")?.textContent ?? "null") ?? {};
    const say = (text) => address.get("attempt") === id && frame("Attempt", id, note(text));
    const view = own(bundle.views, id);
    const file = own(bundle.files, id);
    if (view) return show(view);
    if (!file) {
      return say(hasTranscripts ? "This report has no such attempt." : "This report was made without transcripts.");
    }
    say("Loading…");
    const script = document.createElement("script");
    script.src = `${encodeURIComponent(bundle.folder)}/${file}.js`;
    script.onload = () => script.remove();
    script.onerror = () => {
      script.remove();
      say(`Its transcript is missing. Keep the folder ${bundle.folder} beside this page.`);
    };
    document.head.append(script);
  }

  window.openAttempt = { receive: show }; // what the files beside the page call
  dialogFor(["attempt"], { class: "attempt", "aria-labelledby": "attempt-title" }, open);
}
