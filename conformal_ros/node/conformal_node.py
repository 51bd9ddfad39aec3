"""The managed node: its states, its parameters and its services."""

import array
import functools
import gc
import time
from collections.abc import Sequence
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import SetParametersResult
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.parameter import Parameter
from rclpy.task import Future
from std_srvs.srv import Trigger

from conformal_ros.config.settings import NAMES, declaration
from conformal_ros.errors import InputError
from conformal_ros.node.diagnostics import Diagnostics
from conformal_ros.node.parameters import Given, declare_settings
from conformal_ros.node.session import Session
from conformal_ros.node.statuses import ERROR, WARN, Status
from conformal_ros.node.warm_up import warm_up

_TICK = 0.1  # seconds
_SUCCESS, _FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE


class ConformalNode(LifecycleNode):
    def __init__(self, given: Given) -> None:
        super().__init__("conformal")
        self.settings = declare_settings(self, given)
        self.compiling = False
        self._session: Session | None = None
        self._failure = ""
        self._diagnostics = Diagnostics(self)
        self.add_on_set_parameters_callback(self._set_settings)
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = functools.partial(self._try_transition, service.callback)
        # A group of its own, so that messages flow while a save is awaited.
        waiting = ReentrantCallbackGroup()
        self.create_service(Trigger, "~/save_calibration", self._save, callback_group=waiting)
        self.create_service(Trigger, "~/reset_calibration", self._reset)
        # Steady time, since silence must be noticed while simulated time stands still.
        self.create_timer(_TICK, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def start(self) -> None:
        if self.settings.autostart:
            if self.trigger_configure() != _SUCCESS:
                raise InputError(self._failure or "the node could not be configured")
            self.trigger_activate()

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()

    def on_configure(self, _: object) -> TransitionCallbackReturn:
        self.compiling = True
        try:
            session, self._failure = Session(self, self.settings), ""
            # The parameters show the values in use, which does not count as naming them.
            given, shown = self.settings, session.unnamed.items()
            self.set_parameters_atomically([Parameter(name, value=v) for name, v in shown])
            self._session, self.settings = session, given
            warm_up(self.settings.updated(session.unnamed))
        except Exception as error:  # rclpy would swallow it
            self.close()
            self._failure = str(error)
            return _FAILURE
        finally:
            self.compiling = False
        gc.freeze()  # so that the collector never walks numba's objects between two messages
        return _SUCCESS

    def on_activate(self, _: object) -> TransitionCallbackReturn:
        assert self._session
        self._session.activate()
        self.get_logger().info(f"active, with alpha {self.settings.alpha:g}")
        return _SUCCESS

    def on_deactivate(self, _: object) -> TransitionCallbackReturn:
        assert self._session
        self._session.deactivate()
        return _SUCCESS

    def on_cleanup(self, _: object) -> TransitionCallbackReturn:
        self.close()
        return _SUCCESS

    on_shutdown = on_error = on_cleanup

    def _try_transition(self, change_state: Any, request: object, response: Any) -> Any:
        """Up to Jazzy, rclpy raises when asked for a transition that the state does not have."""
        try:
            return change_state(request, response)
        except RuntimeError as error:
            self.get_logger().warning(f"transition refused: {error}")
            return response

    def _tick(self) -> None:
        now, session = time.monotonic(), self._session
        if session:
            session.tick(now)
        if self._diagnostics.is_due(now):
            idle = Status("state", WARN, "not configured")
            failed = Status("state", ERROR, f"could not be configured: {self._failure}")
            statuses = session.statuses(now) if session else [failed if self._failure else idle]
            self._diagnostics.publish(statuses, now)

    def _set_settings(self, parameters: Sequence[Parameter]) -> SetParametersResult:
        values = {p.name: _plain(p.value) for p in parameters if p.name in NAMES}
        try:
            settings = self.settings.updated(values)
            if self._session:
                before, after = self.settings.flat() | self._session.unnamed, settings.flat()
                changed = {name: after[name] for name in values if after[name] != before[name]}
                if fixed := [name for name in changed if not declaration(name).live]:
                    raise InputError(
                        f"'{fixed[0]}' is fixed while the node is configured: "
                        "deactivate it and clean it up first, or restart it"
                    )
                self._session.retune(changed)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)

    async def _save(self, _: object, response: Any) -> Any:
        if not self._session:
            response.message = "the node is not configured"
            return response
        done = Future(executor=self.executor)
        self._session.store.save().add_done_callback(lambda saved: done.set_result(saved.result()))
        await done
        response.success, response.message = done.result()
        return response

    def _reset(self, _: object, response: Any) -> Any:
        if not self._session:
            response.message = "the node is not configured"
        elif self.settings.frozen:
            response.message = "a frozen calibration could never be learned again"
        else:
            self._session.reset()
            response.success, response.message = True, "learning afresh"
        return response


def _plain(value: Any) -> Any:
    if value is None:
        return ""
    return list(value) if isinstance(value, array.array) else value
