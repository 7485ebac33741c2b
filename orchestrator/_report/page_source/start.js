// Opening, going back, and printing.

function setPrinting(on) {
  if (on === printing) return;
  printing = on;
  for (const details of document.querySelectorAll("details")) {
    if (on) details.dataset.wasOpen = details.open;
    details.open = on || details.dataset.wasOpen === "true";
  }
  showView();
}

document.addEventListener("submit", event => event.preventDefault());
addEventListener("pageshow", showView);
addEventListener("hashchange", () => {
  showView();
  goToPlace();
});
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("print").addEventListener("change", event => setPrinting(event.matches));
showView();
goToPlace();
