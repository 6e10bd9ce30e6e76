# At api.slack.com/apps, choose "Create New App", "From a manifest", and paste this. Keep the app internal to
# your workspace: one that is distributed may read only 15 messages a minute.
display_information:
  name: Doorstep
  description: Reads the channels that it is invited to
features:
  bot_user:
    display_name: Doorstep
oauth_config:
  scopes:
    bot:
      - channels:read
      - channels:history
      - users:read
      # For private channels, with include_restricted = true:
      # - groups:read
      # - groups:history
settings:
  org_deploy_enabled: false
  socket_mode_enabled: false
  token_rotation_enabled: false
  # For events. The daemon must be running with [source.webhook] when Slack tests this address.
  # event_subscriptions:
  #   request_url: https://doorstep.example.com/webhook
  #   bot_events:
  #     - message.channels
  #     - message.groups
