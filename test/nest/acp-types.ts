import 'nestjs-acp';

declare module 'nestjs-acp' {
  interface AcpTypes {
    user: { id: string; role: 'admin' | 'member' };
    state: { turns?: number };
  }
}
