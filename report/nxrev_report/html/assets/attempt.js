// The dialog of one attempt. Data only ever becomes text nodes.

var openAttempt = (() => {
  const HASH = "#attempt=";
  const FOLD_LINES = 12;
  const FOLD_CHARACTERS = 1200;
  const MASKS = /(\[(?:FLAG|ENCODED FLAG|CANDIDATE)\])/;
  const words = (identifier) => identifier.replaceAll("_", " ");
  const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : null);
  let bundle, dialog, wanted;

  function node(tag, classes, ...children) {
    const made = document.createElement(tag);
    if (classes) made.className = classes;
    made.append(...children.flat().filter(Boolean));
    return made;
  }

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

  // The rest of a long text enters the page only when it is asked for.
  function folded(text, classes) {
    const lines = text.trimEnd().split("\n");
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
      const target = dialog.querySelector(`[data-step="${Number(step)}"]`);
      target?.scrollIntoView({ block: "start" });
      target?.focus({ preventScroll: true });
    });
  }

  const heading = (title, ...rest) => node("div", "attempt-line", node("h4", "", title), ...rest);

  const ENTRIES = {
    message: (entry, marks) =>
      entry.role === "system"
        ? [node("details", "", node("summary", "", "System prompt"), folded(entry.text, "prose"))]
        : [heading("Told to the model", marks), folded(entry.text, "prose")],
    uncounted: (entry) => [
      heading(entry.failed ? "Failed model call" : "Unfinished model call",
        tag(words(entry.end), entry.failed ? "fail" : ""), tag("not counted")),
      entry.text && folded(entry.text, "prose"),
    ],
    silent: (entry) => [heading(`Call ${entry.call}: an empty reply`, entry.text && tag(entry.text))],
    step: (entry, marks) => [
      heading(`Step ${entry.step}`, node("span", "attempt-note", `call ${entry.call}`),
        entry.phase && tag(words(entry.phase), "phase"), entry.technique && tag(words(entry.technique)),
        entry.problem && tag(entry.problem, "fail"), marks),
      entry.text && folded(entry.text, "prose"),
      entry.tool && node("code", "attempt-tool", entry.tool),
      entry.action && folded(entry.action, "action"),
      entry.tool && (entry.output
        ? folded(entry.output, "output")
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
      view.message && section("Why it ended", folded(view.message, "prose")),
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
    if (!dialog.open) dialog.showModal();
    body.focus();
  }

  function show(view) {
    if (view.id !== wanted) return; // the reader has moved on while its file loaded
    const origin = view.origin ? `, flag ${view.origin}` : "";
    frame(`${view.model} on ${view.task}`, `Attempt ${view.id}`,
      node("div", "attempt-line",
        tag(`${words(view.outcome)}: ${words(view.cause)}`, view.outcome),
        tag(view.provenance ? `provenance: ${words(view.provenance)}${origin}` : "not audited"),
        view.scripted && tag("scripted model", "pivot")),
      pairs("attempt-facts", view.facts),
      node("details", "", node("summary", "", "Conditions"), pairs("attempt-facts", view.conditions)),
      view.withheld ? note(view.withheld) : [
        ...findings(view),
        section("Transcript", view.masked && note("Flags and submissions are masked."), transcript(view)),
      ]);
  }

  function createDialog() {
    dialog = node("dialog", "attempt");
    dialog.setAttribute("aria-labelledby", "attempt-title");
    dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
    dialog.addEventListener("close", () => {
      if (dialog.open) return; // opened again before this event came
      wanted = null;
      if (location.hash.startsWith(HASH)) history.replaceState(null, "", location.href.split("#")[0]);
    });
    document.body.append(dialog);
  }

  function open(id) {
    bundle ??= JSON.parse(document.getElementById("attempt-data")?.textContent ?? "null") ?? {};
    if (!dialog) createDialog();
    wanted = id;
    history.replaceState(null, "", HASH + encodeURIComponent(id));
    const say = (text) => wanted === id && frame("Attempt", id, note(text));
    const view = own(bundle.views, id);
    const file = own(bundle.files, id);
    if (view) return show(view);
    if (!file) {
      return say(bundle.views || bundle.files
        ? "This report has no such attempt."
        : "This report was made without transcripts.");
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

  function followHash() {
    const id = location.hash.startsWith(HASH) && new URLSearchParams(location.hash.slice(1)).get("attempt");
    if (id) open(id);
    else dialog?.close();
  }

  addEventListener("hashchange", followHash);
  addEventListener("DOMContentLoaded", followHash);
  return Object.assign(open, { receive: show });
})();
