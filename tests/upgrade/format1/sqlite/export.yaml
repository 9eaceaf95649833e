apiVersion: erpbridge.io/v1
kind: Tenant
metadata:
  name: acme
spec:
  attributes:
    name: Äcme 'Ltd' 株
    rate: 1.5
    revision: 3
---
apiVersion: erpbridge.io/v1
kind: Tenant
metadata:
  name: globex
spec: {}
---
apiVersion: erpbridge.io/v1
kind: Group
metadata:
  name: sales
spec:
  tenant: acme
  roles:
  - sales
  attributes:
    regions:
    - north
    - r3
---
apiVersion: erpbridge.io/v1
kind: Principal
metadata:
  name: ada
spec:
  tenant: acme
  roles:
  - finance
  attributes:
    desk: 3
  groups:
  - sales
---
apiVersion: erpbridge.io/v1
kind: Principal
metadata:
  name: bob
spec:
  tenant: globex
  roles:
  - sales
---
apiVersion: erpbridge.io/v1
kind: Principal
metadata:
  name: left
spec:
  tenant: acme
  active: false
---
apiVersion: erpbridge.io/v1
kind: Principal
metadata:
  name: robot
spec: {}
---
apiVersion: erpbridge.io/v1
kind: IdentityProvider
metadata:
  name: login
spec:
  issuer: https://login.example
  audience: toolplane
  jwksUrl: http://http-source.test/keys
  tenants:
  - acme
  jwksCacheSeconds: 300
---
apiVersion: erpbridge.io/v1
kind: Source
metadata:
  name: desk
spec:
  url: http://http-source.test/mcp
  type: mcp
---
apiVersion: erpbridge.io/v1
kind: Source
metadata:
  name: erp
spec:
  url: http://http-source.test
  schemaVersion: v3
  environments:
    staging:
      url: http://http-source.test/staging
      region: eu
  security:
    authType: bearer
    credentialRef: ERP_SECRET
  identity:
    headers:
      X-Tenant: '{tenant}'
---
apiVersion: erpbridge.io/v1
kind: Source
metadata:
  name: inventory
spec:
  url: postgresql://gateway@postgres-source.test/postgres
  type: postgres
  identity:
    role: reader
    settings:
      app.tenant: '{tenant}'
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: get_ledger
  version: 1.0.0
  module: default
  isServing: true
spec:
  inputSchema:
    type: object
    additionalProperties: false
  execution:
    source: erp
    endpoint: /ledger
  security:
    allowedRoles:
    - finance
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: get_order
  version: 1.0.0
  module: orders
  isServing: true
spec:
  inputSchema:
    type: object
    additionalProperties: false
    properties:
      id:
        type: string
  execution:
    source: erp
    endpoint: /v1/{id}
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: get_order
  version: 2.0.0
  module: orders
spec:
  inputSchema:
    type: object
    additionalProperties: false
    properties:
      id:
        type: string
  execution:
    source: erp
    endpoint: /v2/{id}
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: get_payroll
  version: 1.0.0
  module: default
  isServing: true
spec:
  inputSchema:
    type: object
    additionalProperties: false
  execution:
    source: erp
    endpoint: /payroll
  security:
    requiresApproval: true
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: get_prices
  version: 1.0.0
  module: default
  isServing: true
spec:
  inputSchema:
    type: object
    additionalProperties: false
  execution:
    endpoint: http://http-source.test/prices
  cache:
    enabled: true
    ttlSeconds: 2147483647
    scope: shared
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: get_rates
  version: 1.0.0
  module: default
  isServing: true
spec:
  description: r3
  inputSchema:
    type: object
    additionalProperties: false
  execution:
    endpoint: http://http-source.test/rates
  cache:
    enabled: true
    ttlSeconds: 2147483647
    scope: shared
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: get_stock
  version: 1.0.0
  module: default
  isServing: true
spec:
  inputSchema:
    type: object
    additionalProperties: false
  execution:
    endpoint: http://http-source.test/stock
  cache:
    enabled: true
    ttlSeconds: 2147483647
    scope: shared
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: get_summary
  version: 1.0.0
  module: default
  isServing: true
spec:
  inputSchema:
    type: object
    additionalProperties: false
  execution:
    source: erp
    endpoint: /summary
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: list_devices
  version: 1.0.0
  module: default
  isServing: true
spec:
  inputSchema:
    type: object
    additionalProperties: false
  execution:
    type: postgres
    source: inventory
    sql: SELECT name FROM devices
  cache:
    enabled: true
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: mcp_defaults
  version: 1.0.0
  module: default
  isServing: true
spec:
  annotations:
    readOnlyHint: true
  inputSchema:
    type: object
    additionalProperties: false
    properties:
      limit:
        type: integer
        default: 10
  execution:
    type: mcp
    source: desk
    tool: tickets
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: no_schema
  version: 1.0.0
  module: default
  isServing: true
spec:
  execution:
    source: erp
    endpoint: /search
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: open_schema
  version: 1.0.0
  module: default
  isServing: true
spec:
  inputSchema:
    type: object
    properties:
      q:
        type: string
  execution:
    source: erp
    endpoint: /search
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: read_without_ttl
  version: 1.0.0
  module: default
  isServing: true
spec:
  inputSchema:
    type: object
    additionalProperties: false
  execution:
    source: erp
    endpoint: /orders
  cache:
    enabled: true
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: redacted
  version: 1.0.0
  module: default
  isServing: true
spec:
  inputSchema:
    type: object
    additionalProperties: false
  execution:
    source: erp
    endpoint: /staff
  security:
    redact:
    - field: salary
    - field: pay.bonus
      exceptRoles:
      - finance
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: set_stock
  version: 1.0.0
  module: default
  isServing: true
spec:
  inputSchema:
    type: object
    additionalProperties: false
  execution:
    method: POST
    endpoint: http://http-source.test/set
  cache:
    flushOn:
    - get_stock
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: tenant_in_path
  version: 1.0.0
  module: default
  isServing: true
spec:
  inputSchema:
    type: object
    additionalProperties: false
    properties:
      tenant:
        type: string
  execution:
    source: erp
    endpoint: /companies/{tenant}/orders
---
apiVersion: erpbridge.io/v1
kind: MCPTool
metadata:
  name: write_without_rule
  version: 1.0.0
  module: default
  isServing: true
spec:
  inputSchema:
    type: object
    additionalProperties: false
  execution:
    source: erp
    method: POST
    endpoint: /orders
---
apiVersion: erpbridge.io/v1
kind: Approval
metadata:
  name: ada-payroll
spec:
  principal: ada
  tool: get_payroll
  expiresAt: '2993-01-01T00:00:00Z'
---
apiVersion: erpbridge.io/v1
kind: Plugin
metadata:
  name: shorten
  version: 1.0.0
  type: api
spec:
  endpoint: http://http-source.test
  timeoutMilliseconds: 5003
---
apiVersion: erpbridge.io/v1
kind: PluginBinding
metadata:
  name: shorten-summary
spec:
  pluginRef:
    name: shorten
    version: 1.0.0
  toolRef:
    name: get_summary
    version: 1.0.0
  config:
    words: 3
