import { options, render } from 'preact';
import { AgentConsole } from './model/agent-console.js';
import { obeySignOut } from './model/sign-outs.js';
import { App } from './view/app.js';
import { ignoreRepeats } from './view/repeats.js';

// However fast an agent streams, the page is drawn once a frame.
options.debounceRendering = (draw) => requestAnimationFrame(draw);

ignoreRepeats();
obeySignOut();

const app = new AgentConsole();
render(<App app={app} />, document.getElementById('console')!);
app.start();
