import java.net.URL;
import java.util.List;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQSession;

/** Publishes JMS messages that STOMP cannot. Arguments: the broker's URL, then each message as QUEUE=KIND. */
public class JmsPublisher {
    public static void main(String[] arguments) throws Exception {
        Connection connection = new ActiveMQConnectionFactory(arguments[0]).createConnection();
        try {
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            MessageProducer producer = session.createProducer(null);
            for (String argument : List.of(arguments).subList(1, arguments.length)) {
                String[] queueAndKind = argument.split("=");
                Message message = create((ActiveMQSession) session, queueAndKind[1]);
                message.setStringProperty("kind", queueAndKind[1]);
                producer.send(session.createQueue(queueAndKind[0]), message);
            }
        } finally {
            connection.close();
        }
    }

    static Message create(ActiveMQSession session, String kind) throws Exception {
        switch (kind) {
            case "map":
                MapMessage map = session.createMapMessage();
                map.setString("order", "4711");
                return map;
            case "object":
                return session.createObjectMessage("order 4711");
            case "untrusted-object":
                return session.createObjectMessage(new java.math.BigDecimal(4711));
            case "stream":
                StreamMessage stream = session.createStreamMessage();
                stream.writeString("order 4711");
                return stream;
            case "blob":
                return session.createBlobMessage(new URL("file:order-4711"));
            case "bodiless":
                return session.createMessage();
            case "text":
                return session.createTextMessage("order 4711");
            case "text-with-blank-id":
                Message text = create(session, "text");
                text.setStringProperty("message-id", "");
                return text;
            case "empty-text":
                return session.createTextMessage("");
            case "empty-bytes":
                return session.createBytesMessage();
            default:
                throw new IllegalArgumentException(kind);
        }
    }
}
