// ClawManager's page holds the dashboard in two frames, of which one is hidden. A chat has room for
// one, and they would take it from each other for ever. So a hidden frame waits on an empty page.
(() => {
  const waitingPage = new URL("hidden.html", document.currentScript.src);
  const leaveIfHidden = () => {
    const isHidden = window.frameElement?.getClientRects().length === 0;
    if (isHidden) location.replace(waitingPage);
    return isHidden;
  };

  // Hermes keeps a chat's token where all tabs share it, so two tabs would fight for one chat. Here
  // a tab takes the last token only if no other tab has it, and keeps it to itself.
  const chooseChat = async () => {
    const key = "hermes.pty.token.chat";
    const { getItem, setItem } = Storage.prototype;
    const tabs = new BroadcastChannel(waitingPage.pathname);
    const wanted = getItem.call(sessionStorage, key) ?? getItem.call(localStorage, key);
    let [token, isTaken] = [null, false];
    tabs.onmessage = ({ data }) => {
      if (token && data.wanted === token) tabs.postMessage({ taken: token });
      isTaken ||= data.taken === wanted;
    };
    tabs.postMessage({ wanted });
    await new Promise((resolve) => setTimeout(resolve, wanted ? 250 : 0));
    token = isTaken ? null : wanted;
    if (token) setItem.call(sessionStorage, key, token);
    Storage.prototype.getItem = function (name) {
      return name === key ? token : getItem.call(this, name);
    };
    Storage.prototype.setItem = function (name, value) {
      if (name === key) setItem.call(sessionStorage, key, (token = value));
      setItem.call(this, name, value);
    };
  };

  // Hermes opens the chat once every plugin has registered.
  if (!leaveIfHidden()) {
    if (window.frameElement) parent.addEventListener("resize", leaveIfHidden);
    chooseChat().finally(() => window.__HERMES_PLUGINS__.register("clawmanager", () => null));
  }
})();
