// The SDK's types that this entry's typings name. The SDK is an optional peer: without it they are
// `any`, and an app still compiles. Typings keep the directive only in this form of comment.

/** @ts-ignore An optional peer. */
export type * as A2a from '@a2a-js/sdk';
// prettier-ignore
/** @ts-ignore An optional peer. The directive covers one line. */
export type { AgentCard, Artifact, ListTasksResponse, Message, Part, SendMessageRequest, Task, TaskArtifactUpdateEvent, TaskPushNotificationConfig, TaskStatusUpdateEvent } from '@a2a-js/sdk';
