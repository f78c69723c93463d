import './no-eval.js';
import { options, render } from 'preact';
import { AgentConsole } from './model/agent-console.js';
import { App } from './view/app.js';

// However fast an agent streams, the page is drawn once a frame.
options.debounceRendering = (draw) => requestAnimationFrame(draw);

const app = new AgentConsole();
render(<App app={app} />, document.getElementById('console')!);
app.start();
