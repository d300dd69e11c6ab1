/* Short names for the messages that are generated from the runner's definitions. */
#pragma once

#include "connectrpc/conformance/v1/service.pb-c.h"

#define MESSAGE(Name) Connectrpc__Conformance__V1__##Name
#define MESSAGE_INIT(NAME) CONNECTRPC__CONFORMANCE__V1__##NAME##__INIT

typedef Google__Protobuf__Any Any;
typedef MESSAGE(ConformancePayload) Payload;
typedef MESSAGE(ConformancePayload__RequestInfo) RequestInfo;
typedef MESSAGE(Error) Failure;
typedef MESSAGE(Header) Header;
