export { type A2aGrpcOptions, grpc } from './grpc.js';
