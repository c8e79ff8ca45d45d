// What the reader chose lives in the address after "#", so every view has a link and Back works.

const address = (() => {
  const watchers = [];
  const current = () => new URLSearchParams(location.hash.slice(1));
  const announce = () => watchers.forEach((watcher) => watcher());

  function link(changes) {
    const entries = Object.entries({ ...Object.fromEntries(current()), ...changes });
    return `#${new URLSearchParams(entries.filter(([, value]) => value))}`;
  }

  /** The same step of the history, for a menu or a filter. */
  function change(changes) {
    history.replaceState(history.state, "", link(changes));
    announce();
  }

  /** A new step, which Back undoes. */
  function visit(changes) {
    history.pushState({ visited: Object.keys(changes) }, "", link(changes));
    announce();
  }

  /** Undo `visit`. Whoever came by a link has no step to go back to. */
  function leave(names) {
    if (history.state?.visited.includes(names[0])) history.back();
    else change(Object.fromEntries(names.map((name) => [name, null])));
  }

  /** Call `show` with the values of these names, now and whenever one of them changes. */
  function watch(names, show) {
    let shown;
    const watcher = () => {
      const values = names.map((name) => current().get(name));
      if (shown === JSON.stringify(values)) return;
      shown = JSON.stringify(values);
      show(...values);
    };
    watchers.push(watcher);
    watcher();
  }

  addEventListener("hashchange", announce);
  return { get: (name) => current().get(name), link, change, visit, leave, watch };
})();

/** A link to the element with this id, under these further choices. */
const viewLink = (text, id, changes = {}) =>
  el("a", { href: address.link({ ...changes, at: id }), click: goTo(id, changes) }, text);

const goTo = (id, changes) => (event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  address.visit({ ...changes, at: id });
  document.getElementById(id).scrollIntoView();
};

/** A labelled menu of [value, text] pairs, kept in the address under `name`. */
function menu(label, name, choices, at, fallback = choices[0][0]) {
  const options = choices.map(([value, text]) => el("option", { value }, text));
  const change = () => address.change({ [name]: select.value, at });
  // Without this, a browser puts back its own memory of the menu, behind the page's back.
  const select = el("select", { "aria-label": label, autocomplete: "off", change }, options);
  const value = () => {
    const wanted = address.get(name);
    return choices.some(([each]) => each === wanted) ? wanted : fallback;
  };
  address.watch([name], () => (select.value = value()));
  return { node: el("label", {}, label, select), value };
}

/** A dialog that is open while the address has all of `names`. `fill` gets it and their values. */
function dialogFor(names, attributes, fill) {
  const dialog = el("dialog", attributes);
  const wanted = () => names.every(address.get);
  dialog.addEventListener("close", () => !dialog.open && wanted() && address.leave(names));
  // A selection that is dragged over the edge also ends in a click on the dialog itself.
  let pressedOutside;
  dialog.addEventListener("pointerdown", (event) => (pressedOutside = isOutside(dialog, event)));
  dialog.addEventListener("click", (event) => {
    if (pressedOutside && isOutside(dialog, event)) dialog.close();
  });
  document.body.append(dialog);
  address.watch(names, (...values) => {
    if (!wanted()) return dialog.close();
    if (!dialog.open) dialog.showModal();
    fill(dialog, ...values);
  });
}

function isOutside(dialog, { target, clientX: x, clientY: y }) {
  const box = dialog.getBoundingClientRect();
  return target === dialog && (x < box.left || x > box.right || y < box.top || y > box.bottom);
}
