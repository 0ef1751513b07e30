# Release 0.2.0: the CA's files after each step of `ca rotate`.
state folder:
  published: {ca.crt: '${old_certificate}${new_certificate}', ca.key: '${old_pkcs8_key}${old_certificate}',
    ca.next.key: '${new_pkcs8_key}${new_certificate}'}
  switched: {ca.crt: '${new_certificate}${old_certificate}', ca.key: '${new_pkcs8_key}${new_certificate}',
    ca.previous.key: '${old_pkcs8_key}${old_certificate}'}
  dropped: {ca.crt: '${new_certificate}', ca.key: '${new_pkcs8_key}${new_certificate}', retired/dec8da52a28c8348b254890bd5933fddac823f2.key: '${old_pkcs8_key}${old_certificate}'}
secret:
  published: {tls.key: '${old_pkcs8_key}', next.key: '${new_pkcs8_key}', tls.crt: '${old_certificate}

      ${new_certificate}'}
  switched: {tls.key: '${new_pkcs8_key}', previous.key: '${old_pkcs8_key}', tls.crt: '${new_certificate}${old_certificate}'}
  dropped: {tls.key: '${new_pkcs8_key}', tls.crt: '${new_certificate}'}
