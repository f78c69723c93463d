export { type SessionStoreCheck, sessionStoreContract } from './store-contract/contract.js';
