import { refresh, startBase } from "./base.js";
import { newChat, showNewest, startChat } from "./chat.js";
import { showLibrary, startDocuments } from "./documents.js";
import { $ } from "./dom.js";
import { startKey } from "./key.js";
import { startSection } from "./section.js";
import { startUploads } from "./uploads.js";

startKey(refresh);
startChat();
startSection();
startDocuments();
startUploads();
startBase();
$("toggle").onclick = () => {
  showLibrary($("toggle").ariaExpanded !== "true");
  showNewest(); // a reply may have come while the chat was hidden
};
$("new").onclick = () => {
  showLibrary(false);
  newChat();
};
