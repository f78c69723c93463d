import { AcpClient } from 'nestjs-acp';

const [target, question] = process.argv.slice(2);
const transport = URL.canParse(target)
  ? { url: target }
  : { command: process.execPath, args: [target] };

const client = await AcpClient.builder().withTransport(transport).build();
try {
  const session = await client.newSession({ cwd: process.cwd() });
  console.log((await session.prompt(question)).text);
} finally {
  await client.close();
}
