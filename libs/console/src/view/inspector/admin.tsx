import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { RunningUser, Service } from '../../model/service.js';
import { sizeOf } from './download.js';
import { Failure, Loaded, useLoading } from './loading.js';

const POLL_MS = 4000;

/** Whose agents run on the server, for an administrator. */
export function Admin({ service }: { service: Service }): VNode {
  const loading = useLoading(() => service.running(), []);
  const [failure, setFailure] = useState<unknown>();
  useEffect(() => {
    const timer = setTimeout(loading.reload, POLL_MS);
    return () => clearTimeout(timer);
  }, [loading.value, loading.error]);
  const stop = (user: string): void => {
    if (!confirm(`Stop all that runs for ${user}, with every agent? Their running turns fail.`))
      return;
    setFailure(undefined);
    service.stop(user).then(loading.reload, setFailure);
  };
  const rowOf = ({ agent, user, sessions, memory, isBusy }: RunningUser): VNode => (
    <li key={`${agent} ${user}`} class="card bar">
      <p>
        <strong>{user}</strong>{' '}
        <span class={isBusy ? 'badge attention' : 'badge'}>{isBusy ? 'Busy' : 'Idle'}</span>
        <br />
        <small>
          {agent} · {sessions.length} {sessions.length === 1 ? 'session' : 'sessions'} ·{' '}
          {sizeOf(memory)}
        </small>
      </p>
      <button type="button" class="button" aria-label={`Stop ${user}`} onClick={() => stop(user)}>
        Stop
      </button>
    </li>
  );
  return (
    <div class="about">
      <h3>Running on this server</h3>
      {failure !== undefined && <Failure error={failure} />}
      <Loaded loading={loading}>
        {(all) =>
          all.length > 0 ? (
            <ul class="running">{all.map(rowOf)}</ul>
          ) : (
            <p class="empty">Nothing runs.</p>
          )
        }
      </Loaded>
    </div>
  );
}
