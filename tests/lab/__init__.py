"""What the tests stand the gateway between: real API servers, real kubectl and their PKI."""
