"""An operator's Acknowledge, TimedShelve and Unshelve, passed to the agent under the operator's name."""

import asyncio

import structlog
from asyncua import ua

from edge_agent.core.actions import LONGEST_COMMENT, Acknowledge, Shelve, Unshelve
from edge_agent.core.alarms.alarm import Alarm, Cause
from edge_agent.core.alarms.annunciator import LONGEST_SHELF_NS
from edge_agent.core.roles import User
from edge_agent.errors import InputError
from edge_agent.plugins.opcua.server.access import Access
from edge_agent.plugins.opcua.server.conditions import Ids, condition_path, is_event_of, is_shelved
from edge_agent.plugins.opcua.server.nodes import SensorNodes
from edge_agent.ports import Operate

log = structlog.get_logger()
Status = ua.StatusCode


# A client may name a method by the type that declares it, or by the alarm type that holds it.
_ACKNOWLEDGE = {ua.NodeId(Ids.AcknowledgeableConditionType_Acknowledge)}
_SHELVE = set(
    map(ua.NodeId, (Ids.ShelvedStateMachineType_TimedShelve, Ids.AlarmConditionType_ShelvingState_TimedShelve))
)
_UNSHELVE = set(map(ua.NodeId, (Ids.ShelvedStateMachineType_Unshelve, Ids.AlarmConditionType_ShelvingState_Unshelve)))
_ROLES = {
    method: action.role
    for action, methods in ((Acknowledge, _ACKNOWLEDGE), (Shelve, _SHELVE), (Unshelve, _UNSHELVE))
    for method in methods
}
_CAUSES = {condition_path(cause) + part: cause for cause in Cause for part in ("", ".ShelvingState")}


class Actions:
    def __init__(self, operate: Operate, nodes: SensorNodes, access: Access) -> None:
        self._operate = operate
        self._nodes = nodes
        self._access = access

    async def call(self, request: ua.CallMethodRequest, user: User | None) -> ua.StatusCode:
        if request.MethodId not in _ROLES:
            return Status.BadNotSupported
        if user is None or not await self._access.allows(user, _ROLES[request.MethodId]):
            return Status.BadUserAccessDenied
        address = self._nodes.find(request.ObjectId)
        if address is None or address.path not in _CAUSES:
            return Status.BadNodeIdInvalid
        alarm = self._nodes.points[address.sensor].alarm(_CAUSES[address.path])
        try:
            # Once begun, an action is finished and audited even if the client's connection drops.
            return await asyncio.shield(self._act(request, alarm, user.name))
        except InputError as error:
            log.warning("opcua_action_refused", sensor=alarm.sensor, user=user.name, reason=str(error))
            return Status.BadInvalidState

    async def _act(self, request: ua.CallMethodRequest, alarm: Alarm, user: str) -> ua.StatusCode:
        method, sensor, cause = request.MethodId, alarm.sensor, alarm.cause
        match [argument.Value for argument in request.InputArguments or ()]:
            case [bytes(event_id), ua.LocalizedText() | None as comment] if method in _ACKNOWLEDGE:
                text = (comment.Text if comment else None) or ""
                if not is_event_of(alarm, event_id):
                    return Status.BadEventIdUnknown
                if alarm.acknowledged:
                    return Status.BadConditionBranchAlreadyAcked
                if len(text) > LONGEST_COMMENT:
                    return Status.BadInvalidArgument
                await self._operate(Acknowledge(sensor=sensor, cause=cause, comment=text or None), user)
            case [float(duration_ms) | int(duration_ms)] if method in _SHELVE:
                if is_shelved(alarm):
                    return Status.BadConditionAlreadyShelved
                if not 1 <= duration_ms <= LONGEST_SHELF_NS / 1e6:
                    return Status.BadShelvingTimeOutOfRange
                await self._operate(Shelve(sensor=sensor, cause=cause, duration_ns=round(duration_ms * 1e6)), user)
            case [] if method in _UNSHELVE:
                if not is_shelved(alarm):
                    return Status.BadConditionNotShelved
                await self._operate(Unshelve(sensor=sensor, cause=cause), user)
            case _:
                return Status.BadInvalidArgument
        return Status.Good
