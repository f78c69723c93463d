import { AcpAgentBuilder } from 'nestjs-acp';

const agent = new AcpAgentBuilder({ name: 'echo-agent' })
  .onPrompt((request, turn) => `Echo: ${turn.text}`)
  .build();

await agent.run();
