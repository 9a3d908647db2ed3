// ClawManager's page holds the dashboard in two frames, of which one is hidden. A chat has room for
// one, and they would take it from each other for ever. So a hidden frame waits on an empty page.
(() => {
  const waitingPage = new URL("hidden.html", document.currentScript.src);
  const leaveIfHidden = () => {
    const isHidden = window.frameElement?.getClientRects().length === 0;
    if (isHidden) location.replace(waitingPage);
    return isHidden;
  };
  // Hermes opens the chat once every plugin has registered.
  if (!leaveIfHidden()) {
    if (window.frameElement) parent.addEventListener("resize", leaveIfHidden);
    window.__HERMES_PLUGINS__.register("clawmanager", () => null);
  }
})();
