# firstword on Ray Serve: `serve run ray.yaml`. docs/scaling.md explains the numbers.
proxy_location: EveryNode
http_options:
  host: 127.0.0.1 # for any other address, set FIRSTWORD_TOKEN on every node before Ray starts
  port: 8000
controller_options:
  runtime_env:
    env_vars: # the proxies inherit these
      # Closes a lost replica's WebSockets with code 1012.
      RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH: firstword.agent.server.ray.proxy_middleware
      # Or else a proxy fills the replica beside it while others are idle.
      RAY_SERVE_PROXY_PREFER_LOCAL_NODE_ROUTING: "0"
      RAY_SERVE_PROXY_PREFER_LOCAL_AZ_ROUTING: "0"
applications:
  - name: firstword
    import_path: firstword.agent.server.ray:build
    args: # any settings, such as `llm: groq:MODEL`, and `config: FILE` or `agent: module:attribute`
      max_sessions: 12
    deployments:
      - name: agent
        ray_actor_options:
          num_cpus: 2
        # Far above max_sessions, so that a full replica refuses at once and Ray queues nobody.
        max_ongoing_requests: 1000
        autoscaling_config:
          min_replicas: 1
          max_replicas: 8
          target_ongoing_requests: 8 # an open session is one request
          look_back_period_s: 15
          upscale_delay_s: 5
          downscale_delay_s: 600
        graceful_shutdown_timeout_s: 300 # how long sessions may go on once their replica is to be removed
