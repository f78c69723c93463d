const { AcpAgentBuilder } = require('nestjs-acp');

void new AcpAgentBuilder({ name: 'echo-agent' })
  .onPrompt((request, turn) => `Echo: ${turn.text}`)
  .build()
  .run();
