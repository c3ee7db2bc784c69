async function refresh() {
  const offline = document.getElementById("offline");
  try {
    const answer = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(10000) });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    const fresh = page.getElementById("live");
    if (!fresh) throw new Error(answer.statusText);
    // A swap would drop the text that somebody is copying.
    if (getSelection().isCollapsed) document.getElementById("live").replaceWith(fresh);
    offline.hidden = true;
  } catch {
    offline.hidden = false;
  }
  setTimeout(refresh, 2000);
}
setTimeout(refresh, 2000);
