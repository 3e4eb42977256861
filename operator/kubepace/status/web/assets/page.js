// Keeps the page current. It changes only what differs, so scroll, focus and selection stay.
// Selected text changes too, since a page that is partly old would contradict itself.

const REFRESH_MS = 3000;
const TIMEOUT_MS = 10000;
const HALF_A_YEAR_MS = 180 * 86400 * 1000;

const live = document.getElementById("live");
const offline = document.getElementById("offline");
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const day = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const dayAndYear = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

function inLocalTime(text, now) {
  const at = new Date(text);
  const isToday = at.toDateString() === now.toDateString();
  const date = Math.abs(at - now) > HALF_A_YEAR_MS ? dayAndYear : day;
  return isToday ? clock.format(at) : `${date.format(at)}, ${clock.format(at)}`;
}

// A command needs the whole instant, so it gets RFC 3339 with the reader's offset.
function withLocalOffset(text) {
  const at = new Date(text);
  const ahead = -at.getTimezoneOffset();
  if (!ahead) return text;
  const wall = new Date(at.getTime() + ahead * 60000).toISOString().slice(0, 19);
  const offset = new Date(Math.abs(ahead) * 60000).toISOString().slice(11, 16);
  return `${wall}${ahead > 0 ? "+" : "-"}${offset}`;
}

function localise(root) {
  const now = new Date(root.dataset.now);
  for (const time of root.querySelectorAll("time")) {
    const show = "exact" in time.dataset ? withLocalOffset : inLocalTime;
    time.textContent = show(time.dateTime, now);
  }
  root.querySelector("[data-zone]").textContent = clock.resolvedOptions().timeZone;
}

function copyAttributes(old, fresh) {
  // Whether a <details> is open is the reader's choice.
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

function keyed(parent) {
  const seen = new Map();
  return [...parent.childNodes].map((node) => {
    const kind = `${node.nodeName}#${node.id ?? ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [`${kind} ${seen.get(kind)}`, node];
  });
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.isEqualNode(fresh)) return;
  copyAttributes(old, fresh);
  const known = new Map(keyed(old));
  const wanted = keyed(fresh).map(([key, node]) => {
    const kept = known.get(key);
    known.delete(key);
    if (kept) morph(kept, node);
    return kept ?? node;
  });
  for (const gone of known.values()) gone.remove();
  arrange(old, wanted);
}

// Moving a node drops its focus and selection, so the others move around the one in use.
function arrange(parent, wanted) {
  const isInUse = (node) => node.contains(document.activeElement) || isSelected(node);
  const fixed = wanted.findIndex((node) => node.parentNode === parent && isInUse(node));
  for (let index = fixed - 1; index >= 0; index--) {
    if (wanted[index].nextSibling !== wanted[index + 1]) wanted[index + 1].before(wanted[index]);
  }
  for (let index = fixed + 1; index < wanted.length; index++) {
    const place = index ? wanted[index - 1].nextSibling : parent.firstChild;
    if (place !== wanted[index]) parent.insertBefore(wanted[index], place);
  }
}

function selectedCommand() {
  const selection = getSelection();
  const text = selection.toString().trim();
  return [...live.querySelectorAll("code.command")].find(
    (command) => isSelected(command) && command.textContent.includes(text),
  );
}

async function refresh() {
  const address = location.origin + location.pathname + location.search;
  const reply = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const fresh = page.getElementById("live");
  if (!fresh) throw new Error(reply.status === 401 ? "refuses the token" : undefined);
  localise(fresh);
  const command = selectedCommand();
  const before = command?.textContent;
  morph(live, fresh);
  // A change drops part of a selection, and half a command must never be copied.
  if (command?.isConnected && command.textContent !== before) getSelection().selectAllChildren(command);
  document.title = page.title;
}

function showConnection(error) {
  offline.hidden = !error;
  live.classList.toggle("frozen", Boolean(error));
  if (!error) return;
  const cause = (error.name === "Error" && error.message) || "cannot be reached";
  const since = inLocalTime(live.dataset.now, new Date());
  const text = `The operator ${cause}. This page is from ${since}. Trying again.`;
  if (offline.textContent !== text) offline.textContent = text;
}

// A token in ?secret= has been exchanged for a cookie, and must not stay in the address bar.
const query = new URLSearchParams(location.search);
if (query.has("secret")) {
  query.delete("secret");
  history.replaceState(null, "", (query.size ? `?${query}` : location.pathname) + location.hash);
}
localise(live);

let wake = () => {};
document.addEventListener("visibilitychange", () => wake());
for (;;) {
  await new Promise((resolve) => setTimeout((wake = resolve), REFRESH_MS));
  if (!document.hidden) await refresh().then(() => showConnection(), showConnection);
}
